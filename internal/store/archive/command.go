package archive

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// Command is one thing that the mirror accepts for a source. Exactly one field is
// set. A command carries its own times, so applying it gives the same state anywhere.
type Command struct {
	Begin    *Begin                `json:"begin,omitempty"`
	Rotate   *Rotate               `json:"rotate,omitempty"`
	Reading  *engine.SchemaReading `json:"reading,omitempty"`
	Note     *Note                 `json:"note,omitempty"`
	Trim     *Trim                 `json:"trim,omitempty"`
	Settings *engine.Globals       `json:"settings,omitempty"`
	// Address is where an agent has shown the source to be, as host:port.
	Address string `json:"address,omitempty"`
	// ErasureSecret comes before the first erasure.
	ErasureSecret []byte `json:"erasure_secret,omitempty"`
	// Compressed comes from Compress alone.
	Compressed *Compressed `json:"compressed,omitempty"`

	// These two are kept in the log files and their receipts, and not in the journal.
	Block    *Block           `json:"-"`
	TakeBack *stream.Position `json:"-"`
}

// Begin opens an epoch, with the file that Start lies in. The file is archived
// from its first byte, and consumers act on what follows Start.
type Begin struct {
	Start stream.Position `json:"start"`
	// Server tells the source from every other server.
	Server string `json:"server"`
	// Unloaded says, of the first epoch, that no standby stands at Start. One needs a snapshot.
	Unloaded bool `json:"unloaded,omitempty"`

	// The rest says how a later epoch relates to the one before it.

	// Ends is where that one does.
	Ends stream.Position `json:"ends,omitzero"`
	// Fork is the last position there that the source still has. It is zero if that is not known.
	Fork stream.Position `json:"fork,omitzero"`
	// Presumed says that Fork rests on the files' times and sizes, and not on their bytes.
	Presumed bool `json:"presumed,omitempty"`
	// Reset says that the server ran on with its data, and only its log began anew.
	Reset bool `json:"reset,omitempty"`
	// Promoted says that the server was the standby, and had all up to Fork. Whole says that the old source had no
	// more.
	Promoted bool `json:"promoted,omitempty"`
	Whole    bool `json:"whole,omitempty"`
	// Beyond says that the promoted server had more than the archive has: all up to there. See Archived.
	Beyond stream.Position `json:"beyond,omitzero"`
	// ServerID is a promoted server's, if it tells its log from the old source's.
	ServerID uint32 `json:"server_id,omitempty"`
}

// Archived returns a promotion's epoch as the archive must have it. A fork that the archive does not reach is a break.
func (b Begin) Archived() Begin {
	if !b.Beyond.IsZero() {
		b.Fork, b.Whole = stream.Position{}, false
	}
	return b
}

// Continues reports whether the epoch begins with just the data that the one before it ended with.
func (b Begin) Continues() bool { return b.Reset || b.Whole }

// Rotate closes the open file, and opens the one that follows it.
type Rotate struct {
	End stream.Position `json:"end"`
	// LeftInUse says that the source's copy kept its in-use bit, after a crash.
	LeftInUse bool   `json:"left_in_use,omitempty"`
	Next      uint32 `json:"next"`
}

// Block is the next bytes of the open file. An empty one says that the log had none of those that follow at its time.
type Block struct {
	At     stream.Position
	Data   []byte
	ReadAt time.Time
}

// Note is something that was done to the mirror, or by it, and belongs in the trail.
type Note struct {
	// At is how far the log had come.
	At   stream.Position `json:"at"`
	Time time.Time       `json:"time"`
	// Text is for people. What a decision needs has a field.
	Text string `json:"text"`
	// By is the user who asked for it, if one did.
	By change.Actor `json:"by,omitzero"`
	// Standby names the one that it is about, as StoredStandby spells that.
	Standby string `json:"standby,omitempty"`
	// Warning says that the status must keep showing it.
	Warning  bool      `json:"warning,omitempty"`
	Decision *Decision `json:"decision,omitempty"`
	// Filter is the agent's from here on.
	Filter *Filter `json:"filter,omitempty"`
	// Repair says that one has begun. The next Verification ends it.
	Repair bool `json:"repair,omitempty"`
	// Loaded says that the standby has been, from a snapshot.
	Loaded bool `json:"loaded,omitempty"`
	// Snapshot is the id of one that has been taken.
	Snapshot     string         `json:"snapshot,omitempty"`
	Verification *Verification  `json:"verification,omitempty"`
	Drill        *checkup.Drill `json:"drill,omitempty"`
	Orphans      *Orphans       `json:"orphans,omitempty"`
	Alias        *Alias         `json:"alias,omitempty"`
	// DeletedSnapshot is the id of one that has been.
	DeletedSnapshot string `json:"deleted_snapshot,omitempty"`
	// Epoch is the one that begins after At.
	Epoch uint32 `json:"epoch,omitempty"`
	// HeldBack is the applier's account, if the transaction that ends at At would have changed that on the standby.
	HeldBack string `json:"held_back,omitempty"`
	// PassedOver is a table or routine in a system database, whose changes the standby goes on without.
	PassedOver string `json:"passed_over,omitempty"`
	// Numbered is a table whose rows the standby has numbered by itself.
	Numbered string `json:"numbered,omitempty"`
	// Fenced is the epoch whose source has been, after a promotion that went on without that.
	Fenced uint32 `json:"fenced,omitempty"`
	// Sync is the state from here on.
	Sync *SyncState `json:"sync,omitempty"`
	// Alert has it sent to each receiver of the source's alerts.
	Alert bool `json:"alert,omitempty"`
	// Unlogged is GTIDs that the server of At's epoch has, and that its log never had.
	Unlogged string   `json:"unlogged_gtids,omitempty"`
	Review   *Review  `json:"review,omitempty"`
	Copy     *Copy    `json:"copy,omitempty"`
	Erasure  *Erasure `json:"erasure,omitempty"`
	// BlindSpot is one that has begun, or ended, or both.
	BlindSpot *fact.BlindSpot `json:"blind_spot,omitempty"`
}

// Review is what an auditor has said of the transaction that begins at a position.
type Review struct {
	Transaction stream.Position `json:"transaction"`
	Ticket      string          `json:"ticket,omitempty"`
	Comment     string          `json:"comment,omitempty"`
}

// Copy is the verdict on a table that an online schema change has put in the place of another.
type Copy struct {
	Table change.TableName `json:"table"`
	Of    change.TableName `json:"of"`
	// Created is where the transaction that made it ends, and Swapped is where the one that renamed it does.
	Created stream.Position `json:"created"`
	Swapped stream.Position `json:"swapped"`
	// True says that it then had just the rows of the other.
	True bool `json:"true,omitempty"`
}

// Orphans counts the transactions that an old source has after the fork.
type Orphans struct {
	Fork         stream.Position `json:"fork"`
	Transactions int             `json:"transactions"`
	// Lapse says why it may have confirmed some of them under --sync strict.
	Lapse string `json:"lapse,omitempty"`
}

// Verification is the result of comparing source and standby.
type Verification struct {
	Position    stream.Position `json:"position"`
	Differences int             `json:"differences"`
	Began       time.Time       `json:"began,omitzero"`
}

// Filter is what an agent leaves out of the log.
type Filter struct {
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// Withhold holds the positions of transactions that are left out whole.
	Withhold []string `json:"withhold,omitempty"`
}

// String words the filter as the agent's flags do. It is empty if nothing is left out.
func (f Filter) String() string {
	var flags []string
	add := func(flag string, values []string) {
		for _, value := range slices.Sorted(slices.Values(values)) {
			flags = append(flags, flag+" "+value)
		}
	}
	add("--include", f.Include)
	add("--exclude", f.Exclude)
	add("--withhold", f.Withhold)
	return strings.Join(flags, " ")
}

// Decision is an operator's word on a transaction at which the standby stopped.
type Decision struct {
	Transaction stream.Position `json:"transaction"`
	// Skip leaves the transaction out. Otherwise it is run again.
	Skip bool `json:"skip,omitempty"`
}

// File is one archived log file.
type File struct {
	// End names the file, and its size so far.
	End    stream.Position
	Closed bool
	InUse  bool
	// Compressed is its size on disk, once it has been.
	Compressed int64
	Summary    Summary
}

// Stored returns the bytes that the file takes on disk.
func (f File) Stored() int64 { return cmp.Or(f.Compressed, f.End.Offset) }

// State is what an archive durably holds. A copy stays valid while the archive moves on.
type State struct {
	Epochs []Begin
	Closed []File
	// Received is the end of the open file. It may lie inside a transaction.
	Received stream.Position
	Readings []engine.SchemaReading
	Noted    Noted
	// Settings are those of the source that its log leaves out.
	Settings engine.GlobalsHistory
	// Address is the last that an agent has shown for the server that is the source now, if one has.
	Address string
	// ErasureSecret keys the hashes of erasures. No note has it, and no answer.
	ErasureSecret []byte
	// Trimmed is all the trims so far, as one.
	Trimmed Trim

	// journal is where the last command ends, and notes has where the line of each note begins.
	journal journal.Mark
	notes   []int64
	// closedBytes is what Closed takes on disk, and settled counts its first files that are.
	closedBytes int64
	settled     int
	// undeleted has the files of the last trim, until they are known to be gone.
	undeleted []File
	// ownsClosed says that no other copy shares Closed, so that a replay need not clone it for each file.
	ownsClosed bool
}

// sharedAt returns the state for others to copy, once the journal has come to a mark.
func (s State) sharedAt(mark journal.Mark) State {
	s.journal, s.ownsClosed = mark, false
	return s
}

// Start returns the position after which consumers act. It is zero in a new archive.
func (s State) Start() stream.Position {
	if len(s.Epochs) == 0 {
		return stream.Position{}
	}
	if s.Epochs[0].Start.Before(s.Trimmed.Last) {
		return s.Trimmed.Last
	}
	return s.Epochs[0].Start
}

// Leads reports whether the archive holds all that the source did between two positions, and kept.
func (s State) Leads(from, to stream.Position) bool {
	for epoch := from.Epoch; epoch < to.Epoch && int(epoch) < len(s.Epochs); epoch++ {
		if s.Epochs[epoch].Fork.Before(from) {
			return false
		}
	}
	return !from.Before(s.Start())
}

// Epoch returns how the epoch that at lies in began.
func (s State) Epoch(at stream.Position) Begin {
	if at.Epoch == 0 || int(at.Epoch) > len(s.Epochs) {
		return Begin{}
	}
	return s.Epochs[at.Epoch-1]
}

// Filter returns the agent's filter, and whether there has ever been one.
func (s State) Filter() (filter Filter, ever bool) {
	return s.Noted.filter(), len(s.Noted.Filters) > 0
}

// Files lists every file, oldest first.
func (s State) Files() []File {
	if s.Received.IsZero() {
		return nil
	}
	return append(slices.Clone(s.Closed), s.openFile())
}

// FileFrom returns the file that at lies in, or else the first one after it.
func (s State) FileFrom(at stream.Position) File {
	if i := s.indexFrom(at); i < len(s.Closed) {
		return s.Closed[i]
	}
	return s.openFile()
}

// FilesFrom lists that file and all after it.
func (s State) FilesFrom(at stream.Position) iter.Seq[File] {
	return func(yield func(File) bool) {
		for _, file := range s.Closed[s.indexFrom(at):] {
			if !yield(file) {
				return
			}
		}
		if !s.Received.IsZero() {
			yield(s.openFile())
		}
	}
}

// indexFrom counts the closed files before the one that at lies in.
func (s State) indexFrom(at stream.Position) int {
	return sort.Search(len(s.Closed), func(i int) bool { return !s.Closed[i].End.Before(at.At(0)) })
}

func (s State) withClosed(file File) State {
	s.Closed, s.closedBytes = append(s.Closed, file), s.closedBytes+file.Stored()
	return s
}

func (s State) openFile() File { return File{End: s.Received, InUse: true} }

// ErrOutOfOrder means that a command does not continue the archive. Nothing was changed.
var ErrOutOfOrder = errors.New("it does not continue the archive")

// after returns the state that follows a journaled command.
func (s State) after(c Command) (State, error) {
	switch {
	case c.Begin != nil:
		if _, err := stream.ParseFileName(c.Begin.Start.FileName()); err != nil {
			return s, err
		}
		if c.Begin.Start.Epoch != s.Received.Epoch+1 {
			return s, fmt.Errorf("begin at %s: %w, which has begun already", c.Begin.Start, ErrOutOfOrder)
		}
		if !s.Received.IsZero() {
			s = s.withClosed(File{End: c.Begin.Ends, Closed: true})
		}
		if c.Begin.Promoted {
			s.Address = ""
		}
		s.Epochs, s.Received = append(s.Epochs, *c.Begin), c.Begin.Start.At(0)
	case c.Rotate != nil:
		if end := c.Rotate.End; s.Received.IsZero() || !end.SameFile(s.Received) || c.Rotate.Next <= end.File {
			return s, fmt.Errorf("rotate at %s: %w, which ends at %s", end, ErrOutOfOrder, s.Received)
		}
		s = s.withClosed(File{End: c.Rotate.End, Closed: true, InUse: c.Rotate.LeftInUse})
		s.Received.File, s.Received.Offset = c.Rotate.Next, 0
	case c.Reading != nil:
		s.Readings = append(s.Readings, *c.Reading)
	case c.Note != nil:
		s.notes = append(s.notes, s.journal.Size)
		s.Noted = s.Noted.with(*c.Note, len(s.notes))
	case c.Settings != nil:
		s.Settings = append(s.Settings, *c.Settings)
	case c.Address != "":
		s.Address = c.Address
	case c.ErasureSecret != nil:
		if s.ErasureSecret != nil {
			return s, fmt.Errorf("a secret for erasures: %w, which has one", ErrOutOfOrder)
		}
		s.ErasureSecret = c.ErasureSecret
	case c.Trim != nil:
		return s.trimmed(*c.Trim)
	case c.Compressed != nil:
		return s.compressed(*c.Compressed)
	default:
		return s, errors.New("the command is empty")
	}
	return s, nil
}
