package undosql

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// entry is a change of a row that is to be reversed, or a mark among those.
type entry struct {
	// mark is startOfCascade or endOfCascade, or else zero.
	mark  stepKind
	shape *shape
	about string
	// An insert has no before, and a delete no after.
	before, after rowvalue.Row
	flags         entryFlags
}

type entryFlags uint8

const (
	keysWereOff    entryFlags = 1 << iota // or for a mark, are to be
	cascadesLogged                        // the log has what foreign keys did
	inCascade                             // it lies between marks
	needsChildren                         // foreign keys may have done what its reversal does not take back
	attributed                            // its account is known
	adopted                               // it is wanted only as a logged cascade of one that is
)

func (e *entry) is(flags entryFlags) bool { return e.flags&flags != 0 }

func (e *entry) set(flags entryFlags, condition bool) {
	if condition {
		e.flags |= flags
	}
}

// shape is one definition of a table.
type shape struct {
	table      *table
	definition *engine.Table
	number     int
	// identity has the places of the columns that tell its rows apart, if any do.
	identity []int
	// unique has those of each other unique key.
	unique [][]int
	// slots has, for each column, a number that stands for its name in all of the table's shapes.
	slots []int
}

// place orders entries as the log has their rows.
type place struct {
	transaction stream.Position
	event, row  int
}

// Within a place, what a row's cascades did lies between these.
const (
	markBefore = 0
	loggedRow  = math.MaxUint32 - 1
	markAfter  = math.MaxUint32
)

func (p place) key(rank uint32) []byte {
	key := p.transaction.AppendKey(nil)
	for _, n := range []uint32{uint32(p.event), uint32(p.row), rank} {
		key = binary.BigEndian.AppendUint32(key, n)
	}
	return key
}

func (p *Plan) keep(at place, rank uint32, e entry) {
	value := []byte{byte(e.mark), byte(e.flags)}
	if e.mark == 0 {
		value = pack.String(pack.Uint(value, uint64(e.shape.number)), e.about)
		value = e.after.Append(e.before.Append(value))
	}
	p.entries.Set(at.key(rank), value)
}

func (p *Plan) readEntry(in *pack.Reader) *entry {
	e := &entry{mark: stepKind(in.Byte()), flags: entryFlags(in.Byte())}
	if e.mark == 0 {
		e.shape, e.about = p.shapes[in.Uint()], in.Text()
		e.before = rowvalue.Read(in, nil)
		e.after = rowvalue.Read(in, nil)
	}
	return e
}

// changed returns the places of the columns that an update has changed, and SQL can set.
func (e *entry) changed() []int {
	return slices.DeleteFunc(past.Writable(e.shape.definition), func(i int) bool { return e.before[i] == e.after[i] })
}
