package archive

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"runtime/debug"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/base/pack"
)

var checkpointFormat = disk.NewFormat("checkpoint", 1)

// checkpointWork is how much a start may have to do again. Each line of the journal counts as one, and so does each
// kilobyte of those, and each file that a trim has deleted.
const checkpointWork = 100

// Checkpoint is a file that holds the State after some line of the journal, so that a start need not replay those
// before it. It counts only if it is whole, this release wrote it, and the journal up to that line has the checksum
// that it had. Otherwise the journal is replayed, so the file may be lost or stale. The zero Checkpoint is none.
type Checkpoint struct {
	Files vfs.FS
	Path  string
}

// checkpointHead is the part of a State that does not grow with each file, note or DDL. The rest is packed.
type checkpointHead struct {
	// Release may have folded the notes in another way than this one.
	Release string       `json:"release"`
	Journal journal.Mark `json:"journal"`
	State   State        `json:"state"`
}

func release() string {
	if build, known := debug.ReadBuildInfo(); known {
		return build.Main.Version
	}
	return ""
}

func (c Checkpoint) save(s State) error {
	head := checkpointHead{Release: release(), Journal: s.journal, State: s}
	head.State.Closed, head.State.Trimmed.Definitions = nil, nil
	head.State.Received.Offset = 0 // The open file says that.
	text, err := json.Marshal(head)
	if err != nil {
		return err
	}
	out := pack.String(checkpointFormat.Header(), string(text))
	out = appendList(appendList(out, s.Closed, appendFile), s.undeleted, appendFile)
	out = appendList(out, s.notes, func(out []byte, offset int64) []byte { return pack.Uint(out, uint64(offset)) })
	out = AppendStatements(out, s.Trimmed.Definitions)
	return disk.WriteFile(c.Files, c.Path, binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(out)))
}

// load returns a zero State, and leaves the reader at the beginning, unless the checkpoint counts.
func (c Checkpoint) load(reader *journal.Reader[Command]) State {
	content := c.read()
	end := len(content) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(content[:end]) != binary.BigEndian.Uint32(content[end:]) {
		return State{}
	}
	body, err := checkpointFormat.Strip(c.Path, content[:end])
	in := pack.NewReader(body)
	var head checkpointHead
	if err != nil || json.Unmarshal([]byte(in.Text()), &head) != nil || head.Release != release() {
		return State{}
	}
	s := head.State
	s.journal, s.Closed, s.undeleted = head.Journal, readFiles(in), readFiles(in)
	s.notes = readList(in, func(offset *int64) { *offset = int64(in.Uint()) })
	s.Trimmed.Definitions = ReadStatements(in)
	if in.Failed() || !reader.SkipTo(head.Journal) {
		return State{}
	}
	for _, file := range s.Closed {
		s.closedBytes += file.Stored()
	}
	return s.pastSettled()
}

// read returns nothing if there is no file that can be read.
func (c Checkpoint) read() []byte {
	if c.Files == nil {
		return nil
	}
	content, _ := disk.ReadFile(c.Files, c.Path) // A part of it fails the checksum.
	return content
}

// SaveCheckpoint writes one, if the journal has grown enough since the last. It holds up no command, and is for one
// goroutine.
func (a *Archive) SaveCheckpoint() error {
	deleted := a.deleted.Load() // Read first, so that the state knows of them.
	state := a.State()
	work := int64(state.journal.Lines-a.checkpointed.Lines) + (state.journal.Size-a.checkpointed.Size)>>10 + deleted
	if a.checkpoint.Files == nil || work < checkpointWork {
		return nil
	}
	if err := a.checkpoint.save(state); err != nil {
		return err
	}
	a.checkpointed = state.journal
	a.deleted.Add(-deleted)
	return nil
}
