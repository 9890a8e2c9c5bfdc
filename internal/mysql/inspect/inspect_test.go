package inspect

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
)

// read inspects the contents as files, and returns each record as "op first-column=value".
func read(t testing.TB, contents ...[]byte) (records, warnings []string, err error) {
	t.Helper()
	var paths []string
	for i, content := range contents {
		paths = append(paths, filepath.Join(t.TempDir(), fmt.Sprintf("binlog.%06d", i+1)))
		if err := os.WriteFile(paths[i], content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	inspector := Inspector{
		Filter: trail.All(),
		Warn:   func(message string) { warnings = append(warnings, message) },
		Emit: func(r change.Record) error {
			if !utf8.ValidString(fmt.Sprint(r)) {
				t.Errorf("a record is not UTF-8: %+v", r)
			}
			text := string(r.Op)
			if len(r.After) > 0 {
				text += " " + r.After[0].Name + "=" + r.After[0].Value
			}
			records = append(records, text)
			return nil
		},
	}
	err = inspector.Read(paths)
	return records, warnings, err
}

func gzipped(plain []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(plain)
	_ = w.Close()
	return out.Bytes()
}

func zstded(plain []byte) []byte {
	w, _ := zstd.NewWriter(nil)
	return w.EncodeAll(plain, nil)
}

func TestFilesOfEveryKind(t *testing.T) {
	l := binlogtest.New(true).GTID().Query("CREATE TABLE t (id INT)").Insert(1)
	second := l.Size()
	whole := l.Insert(2).Bytes
	altered := func(offset int64, mask byte) []byte {
		content := bytes.Clone(whole)
		content[offset] ^= mask
		return content
	}
	overlong := altered(binlog.InUseOffset, 1)
	binary.LittleEndian.PutUint32(overlong[second+13:], uint32(second)+binlog.ParseHeader(whole[second:]).Size)
	overlong[second+11] = 1
	all, first := []string{"ddl", "insert id=1", "insert id=2"}, []string{"ddl", "insert id=1"}
	atSecond := fmt.Sprint("offset ", second)
	for _, c := range []struct {
		name           string
		content        []byte
		want           []string
		fault, warning string
	}{
		{"plain", whole, all, "", ""},
		{"gzip", gzipped(whole), all, "", ""},
		{"zstd", zstded(whole), all, "", ""},
		{"being written", altered(binlog.InUseOffset, 1)[:len(whole)-9], first, "", atSecond},
		{"being written, with a damaged length", overlong, first, atSecond, ""},
		{"cut short", whole[:len(whole)-9], first, atSecond, ""},
		{"damaged", altered(second+30, 4), first, atSecond, ""},
		{"gzip without its end", gzipped(whole)[:len(gzipped(whole))-6], all, "compression is damaged", ""},
		{"empty", nil, nil, "not a binary log", ""},
		{"text", []byte("-- MySQL dump 10.13\n"), nil, "offset 0: this is not a binary log", ""},
		{"encrypted by MySQL", altered(0, 3), nil, "offset 0: the log is encrypted", ""},
		{
			"encrypted by MariaDB", binlogtest.New(true).Event(binlog.StartEncryptionEvent, make([]byte, 17)).Bytes,
			nil, "the log is encrypted", "",
		},
		{
			"unknown event", binlogtest.New(true).Event(99, nil).Insert(3).Bytes, []string{"unknown", "insert @1=3"},
			"", "",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, warnings, err := read(t, c.content)
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if (err != nil) != (c.fault != "") || err != nil && !strings.Contains(err.Error(), c.fault) {
				t.Errorf("got the error %v, want %q", err, c.fault)
			}
			text := strings.Join(warnings, "\n")
			if (text != "") != (c.warning != "") || !strings.Contains(text, c.warning) {
				t.Errorf("got the warnings %q, want %q", text, c.warning)
			}
		})
	}
}

func TestDefinitionsAndPreparedTransactionsCarryOver(t *testing.T) {
	first := binlogtest.New(true).GTID().Query("CREATE TABLE t (id INT)").GTID().Query("XA START X'61',X'',1").Row(1).
		Prepare()
	last := binlogtest.New(true).Insert(2).GTID().Query("XA COMMIT X'61',X'',1")
	got, _, err := read(t, first.Bytes, []byte("not a log"), last.Bytes)
	if want := []string{"ddl", "insert id=2", "insert id=1"}; !slices.Equal(got, want) || err == nil {
		t.Errorf("got %q and the error %v, want %q and an error for the second file", got, err, want)
	}
}

// FuzzLog drives every parser between a file and a record. It has no checksums to get past.
func FuzzLog(f *testing.F) {
	head := binlogtest.New(false).Size()
	add := func(l *binlogtest.Log) { f.Add(l.Bytes[head:]) }
	add(binlogtest.New(false).GTID().Query("CREATE TABLE t (id INT)").Insert(1))
	add(binlogtest.New(false).Query("BEGIN").Query("SAVEPOINT s").Row(1).Query("ROLLBACK TO s").Prepare().
		Query("XA COMMIT X'61',X'',1"))
	add(binlogtest.New(false).GTID().Event(binlog.PayloadEvent,
		append([]byte{2, 1, 0, 0}, zstded(binlogtest.New(false).Query("BEGIN").Row(1).Xid().Bytes[head:])...)))
	for _, kind := range []binlog.Type{
		binlog.TaggedGTIDEvent, binlog.MariaGTIDEvent, binlog.UserVarEvent, binlog.IntVarEvent,
		binlog.ExecuteLoadEvent, binlog.CompressedQueryEvent, binlog.CompressedUpdateRowsV1Event, binlog.RowsQueryEvent,
	} {
		add(binlogtest.New(false).Event(kind, make([]byte, 48)).Query("DELETE FROM t"))
	}
	f.Fuzz(func(t *testing.T, events []byte) {
		_, _, _ = read(t, append(binlogtest.New(false).Bytes, events...))
	})
}

func TestALongStatementIsNotShownWithEachOfItsRows(t *testing.T) {
	long := strings.Repeat("é", 2000) + change.CutMark
	var shown repeats
	var lengths []int
	for _, sql := range []string{long, long, long, "DELETE FROM t", long, "x" + long, "x" + long} {
		sql = shown.shorten(sql)
		if lengths = append(lengths, len(sql)); !utf8.ValidString(sql) {
			t.Errorf("%q is cut inside a letter", sql)
		}
	}
	if want := []int{4003, 103, 103, 13, 4003, 4004, 102}; !slices.Equal(lengths, want) {
		t.Errorf("the statements have %v bytes, want %v", lengths, want)
	}
}
