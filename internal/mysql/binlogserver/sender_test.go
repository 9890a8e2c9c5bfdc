package binlogserver

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/packet"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is an archive that a test fills by hand.
type fixture struct {
	*Source
	t *testing.T
}

func newFixture(t *testing.T) fixture {
	files := vfs.NewMem()
	a, err := archive.Open(files, "/archive", binlog.LogFormat{})
	check(t, err)
	q, err := queue.Open(files, "/queue", a, slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(func() { check(t, q.Close()) })
	f := fixture{&Source{Name: "shop", Archive: a, Queue: q}, t}
	f.begin(archive.Begin{})
	return f
}

func (f fixture) end() stream.Position { return f.Archive.State().Received }

func (f fixture) apply(c archive.Command) {
	f.t.Helper()
	check(f.t, f.Archive.Apply(c))
	check(f.t, f.Archive.Sync())
	check(f.t, f.Queue.CatchUp(f.t.Context()))
}

// begin opens an epoch at binlog.000001.
func (f fixture) begin(b archive.Begin) {
	b.Ends = f.end()
	b.Start = stream.Position{Epoch: b.Ends.Epoch + 1, Base: "binlog", File: 1, Offset: binlog.FirstEvent}
	f.apply(archive.Command{Begin: &b})
}

func (f fixture) promote(fork stream.Position) { f.begin(archive.Begin{Fork: fork, Promoted: true}) }

func (f fixture) rotate() {
	f.apply(archive.Command{Rotate: &archive.Rotate{End: f.end(), Next: f.end().File + 1}})
}

// ship sends what the open file lacks of a log, and returns where that ends.
func (f fixture) ship(log *binlogtest.Log) stream.Position {
	for block := range slices.Chunk(log.Bytes[f.end().Offset:], 256<<10) {
		check(f.t, f.Archive.Apply(archive.Command{Block: &archive.Block{At: f.end(), Data: block}}))
		check(f.t, f.Archive.Sync())
	}
	check(f.t, f.Queue.CatchUp(f.t.Context()))
	return f.end()
}

// socket takes what is sent.
type socket struct {
	net.Conn
	stream io.ReadWriter
}

func (s socket) Read(data []byte) (int, error)  { return s.stream.Read(data) }
func (s socket) Write(data []byte) (int, error) { return s.stream.Write(data) }
func (socket) SetWriteDeadline(time.Time) error { return nil }

func (f fixture) send(to io.ReadWriter, serverID uint32, from string) error {
	at, err := stream.ParsePosition(from)
	check(f.t, err)
	d := sender{source: f.Source, packets: newPackets(socket{stream: to}),
		entry:   f.replicas.enter(engine.Replica{ServerID: serverID}),
		request: request{file: at.FileName(), offset: at.Offset, checksum: "CRC32"}}
	err = d.run(f.t.Context())
	d.entry.leave("")
	check(f.t, d.packets.out.Flush())
	return err
}

// want checks the files that a reader is told of, the rows that it gets, and the error that stops it.
func (f fixture) want(serverID uint32, from, pattern string) {
	f.t.Helper()
	var sent bytes.Buffer
	refusal := f.send(&sent, serverID, from)
	var got []string
	for in := packet.NewConn(socket{stream: &sent}); ; {
		payload, err := in.ReadPacket()
		if err != nil || payload[0] == mysql.EOF_HEADER {
			break
		}
		switch header, body := binlog.ParseHeader(payload[1:]), payload[1+binlog.HeaderSize:len(payload)-4]; {
		case header.Type == binlog.RotateEvent && header.MadeUp():
			got = append(got, string(body[8:]))
		case header.Type == binlog.RotateEvent:
			got = append(got, "to "+string(body[8:]))
		case header.Type.IsRows():
			got = append(got, fmt.Sprint(binary.LittleEndian.Uint32(body[len(body)-4:])))
		}
	}
	if refusal != nil {
		got = append(got, messageOf(refusal))
	}
	if all := strings.Join(got, " "); !regexp.MustCompile("^" + pattern + "$").MatchString(all) {
		f.t.Errorf("from %s a reader gets %q, and not %q", from, all, pattern)
	}
}

const first = "binlog.000001:4"

func TestOnlyWholeTransactionsAreServed(t *testing.T) {
	f := newFixture(t)
	f.ship(binlogtest.New(true).Insert(1).GTID().Query("BEGIN").Row(2))
	f.want(0, first, "binlog.000001 1")
	f.rotate() // After a crash.
	f.want(0, first, "binlog.000001 1")
	torn := binlogtest.New(true).Insert(3).Insert(4)
	torn.Bytes = torn.Bytes[:len(torn.Bytes)-5]
	f.ship(torn)
	f.want(0, first, "binlog.000001 1 binlog.000002 3")
	f.promote(f.end().At(binlogtest.New(true).Insert(3).Size()))
	f.ship(binlogtest.New(true).Insert(5))
	f.want(0, first, "binlog.000001 1 binlog.000002 3 binlog.2000001 5")
}

func TestARotationNamesOnlyAFileThatIsServed(t *testing.T) {
	f := newFixture(t)
	rotation := rotationTo("binlog.000002", 4)
	end := f.ship(binlogtest.New(true).Insert(1).Event(binlog.RotateEvent, rotation))
	f.want(0, first, "binlog.000001 1")
	f.promote(end)
	f.ship(binlogtest.New(true).Insert(2).Event(binlog.RotateEvent, rotation))
	f.rotate()
	f.ship(binlogtest.New(true).Insert(3))
	f.want(0, first, "binlog.000001 1 binlog.2000001 2 to binlog.2000002 binlog.2000002 3")
}

func TestAReaderPastAForkGoesOnUnlessItHasATransactionFromThere(t *testing.T) {
	f := newFixture(t)
	fork := f.ship(binlogtest.New(true).Insert(1))
	f.rotate()
	log := binlogtest.New(true)
	harmless := f.ship(log)
	spoiled := f.ship(log.Insert(2))
	f.promote(fork)
	second := f.ship(binlogtest.New(true).Insert(3))
	f.want(0, first, "binlog.000001 1 binlog.2000001 3")
	f.want(0, harmless.Short(), "binlog.2000001 3")
	f.want(0, spoiled.Short(), "the replica has transactions that a failover abandoned.*")
	f.want(0, "binlog.000009:4", "the replica has transactions that a failover abandoned.*")

	// The source goes back to before the failover, and so leaves all of an epoch behind.
	f.begin(archive.Begin{Fork: fork})
	f.ship(binlogtest.New(true).Insert(4))
	f.want(0, "binlog.1000001:4", "binlog.000001 1 binlog.3000001 4")
	f.want(0, fmt.Sprint("binlog.2000001:", second.Offset), "the replica has transactions that the source lost.*")

	f.begin(archive.Begin{})
	f.ship(binlogtest.New(true).Insert(5))
	f.want(0, "binlog.3000001:4", "binlog.3000001 4 the source's log was replaced.*from binlog.4000001:4 .*")
	f.want(0, "binlog.4000001:4", "binlog.4000001 5")
}

func TestAPositionThatTwoPrimariesHaveIsRefusedUnlessTheReplicaIsKnown(t *testing.T) {
	f := newFixture(t)
	log := binlogtest.New(true).Insert(1)
	both := f.ship(log)
	f.want(7, first, "binlog.000001 1")
	f.promote(f.ship(log.Insert(2)))
	onlyLater := f.ship(binlogtest.New(true).Insert(3).Insert(4).Insert(5))
	f.want(8, both.Short(), ".*names two places.*ask for binlog.2000001, .* for binlog.1000001")
	f.want(8, onlyLater.Short(), "if it is a position of epoch 2's primary, ask for binlog.2000001; .*")
	f.want(7, both.Short(), "binlog.000001 2 binlog.2000001 3 4 5")
	f.want(7, both.Short(), ".*names two places.*") // It has been past there.
}

func TestFileNamesNeverGoBack(t *testing.T) {
	var log history
	last := uint32(0)
	for epoch, file := range []uint32{7, 2_500_000, 3, 999_999, 1} {
		at := stream.Position{Epoch: uint32(epoch + 1), Base: fmt.Sprint("host", epoch), File: file}
		log.Epochs, log.Received = append(log.Epochs, archive.Begin{Start: at, Ends: log.Received}), at
		for _, begin := range log.Epochs {
			named, err := stream.ParseFileName(log.name(begin.Start))
			check(t, err)
			if back, ours := log.place(named); !ours || back != begin.Start {
				t.Errorf("%s is called %s, which leads to %s", begin.Start, named, back)
			}
			if begin.Start == at && named.File <= last {
				t.Errorf("%s comes after the file %d", named, last)
			}
			last = max(last, named.File)
		}
	}
}

func TestALargeEventTakesLittleMemoryAndArrivesWhole(t *testing.T) {
	// The first fills two packets exactly, so that an empty one must follow.
	for _, size := range []int{2*mysql.MaxPayloadLen - 1 - binlog.HeaderSize - 4, 2 * mysql.MaxPayloadLen} {
		f := newFixture(t)
		f.ship(binlogtest.New(true).GTID().Query("BEGIN").Event(binlog.RowsQueryEvent, make([]byte, size)).Row(1).Xid())
		f.want(0, first, "binlog.000001 1")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		check(t, f.send(struct {
			io.Reader
			io.Writer
		}{Writer: io.Discard}, 0, first))
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; taken > 4<<20 {
			t.Errorf("an event of %d bytes took %d to send", size, taken)
		}
	}
}

func TestAMariaDBReplicaIsSentWhatFollowsItsGTIDInEachDomain(t *testing.T) {
	set := func(text string) (s gtidSet) {
		check(t, s.addAll(engine.GTIDs{Set: text, MariaDB: true}))
		return s
	}
	log := strings.Fields("0-1-5 7-1-2 0-2-6 7-1-3 0-1-9 8-1-1")
	for has, want := range map[string]string{
		"0-1-4,7-1-1":       strings.Join(log, " "),
		"0-2-6,7-1-2":       "7-1-3 0-1-9 8-1-1",
		"0-1-9,7-1-3,8-1-1": "",
		"0-1-7,7-1-3":       "stopped", // An orphan, whose number has been passed over.
		"0-1-9,7-1-3,8-5-1": "stopped", // Its own.
	} {
		k := newSkipper(set(has), set("0-1-4,7-1-1"), set("0-2-6,0-1-9,7-1-3"))
		var sent []string
		for _, id := range log {
			if skips, err := k.skips(id, true); err != nil {
				sent = append(sent, "stopped")
			} else if !skips {
				sent = append(sent, id)
			}
			if slices.Contains(sent, "stopped") {
				break
			}
		}
		if got := strings.Join(sent, " "); got != want {
			t.Errorf("a replica at %s gets %q, and not %q", has, got, want)
		}
	}
}
