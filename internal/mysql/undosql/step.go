package undosql

import (
	"encoding/binary"
	"iter"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
)

// step is one statement of the script, less what depends on its place there.
type step struct {
	Kind       stepKind
	About, SQL string
	// ReadBack is a condition that must hold afterwards. It may be empty.
	ReadBack string
	// Settings are those that a definition runs under.
	Settings string
	Flags    stepFlags
}

type stepKind uint8

const (
	changeRow         stepKind = iota // an UPDATE or DELETE, up to the end of its condition
	insertRow                         // an INSERT, up to where its condition goes on
	checkAbsence                      // a SELECT that must find nothing
	checkAfterCascade                 // the same once a cascade has been reversed, if foreign keys were off for that
	// These two have no SQL. Between them, as the script runs, the first says whether foreign keys are off.
	startOfCascade
	endOfCascade
	checkThat  // a condition that must hold
	changeMany // a statement on any number of rows, up to the end of its condition
	listRows   // a SELECT for the user to see, likewise
	define     // DDL
	plainSQL   // a statement that does no harm whenever it runs
	remark     // only a comment
)

type stepFlags uint8

const (
	lax       stepFlags = 1 << iota // strict mode is off
	unchecked                       // foreign keys are off
	spreads                         // the server counts, as written by the step, the rows that it cascades to
	optional                        // it may find no row
	skippable                       // the same, and the user is told
)

func (f stepFlags) has(flags stepFlags) bool { return f&flags != 0 }

func (f stepFlags) when(condition bool) stepFlags {
	if condition {
		return f
	}
	return 0
}

// spool keeps steps on disk.
type spool struct {
	space scratch.Space
	count uint64
}

func newSpool(store *scratch.Store) *spool { return &spool{space: store.NewSpace()} }

func (s *spool) push(next step) {
	s.count++
	value := []byte{byte(next.Kind), byte(next.Flags)}
	for _, text := range []string{next.About, next.SQL, next.ReadBack, next.Settings} {
		value = pack.String(value, text)
	}
	s.space.Set(binary.BigEndian.AppendUint64(nil, s.count), value)
}

func (s *spool) inOrder() iter.Seq[step]  { return stepsOf(s.space.Each(nil)) }
func (s *spool) backward() iter.Seq[step] { return stepsOf(s.space.Backward()) }

func stepsOf(entries iter.Seq2[[]byte, []byte]) iter.Seq[step] {
	return func(yield func(step) bool) {
		for _, value := range entries {
			in := pack.NewReader(value)
			if !yield(step{
				Kind: stepKind(in.Byte()), Flags: stepFlags(in.Byte()), About: in.Text(), SQL: in.Text(),
				ReadBack: in.Text(), Settings: in.Text(),
			}) {
				return
			}
		}
	}
}
