package orphan

import (
	"bytes"
	"cmp"
	"fmt"
	"io"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/undosql"
)

// NewRedo returns a script that takes the decoders of Each. The caller must close it.
func (Reader) NewRedo() (engine.Redo, error) {
	plan, err := undosql.NewRedo()
	return &redo{Plan: plan}, err
}

type redo struct {
	*undosql.Plan
	// warnings are comment lines.
	warnings []byte
}

func (r *redo) Add(decoder engine.Decoder, txn stream.Transaction, pick engine.Pick) error {
	var refused error
	err := r.Plan.Add(decoder, txn, func(record change.Record) (change.Record, bool) {
		picked, wanted, err := pick(record)
		refused = cmp.Or(refused, err)
		return picked, wanted && refused == nil
	})
	if refusal.KindOf(err) == refusal.Conflict {
		err = fmt.Errorf("%w, or leave it out with the filters", err)
	}
	return cmp.Or(refused, err)
}

func (r *redo) Warn(text string) {
	r.warnings = fmt.Appendln(r.warnings, undo.CommentMark+undo.WarningMark+text)
}

func (r *redo) WriteSQL(out io.Writer) error {
	return r.Plan.WriteSQL(&afterHeadline{out: out, lines: r.warnings})
}

// afterHeadline puts some lines after the first, which is where a client looks for warnings.
type afterHeadline struct {
	out   io.Writer
	lines []byte
}

func (w *afterHeadline) Write(p []byte) (int, error) {
	end := bytes.IndexByte(p, '\n') + 1
	if end == 0 || len(w.lines) == 0 {
		return w.out.Write(p)
	}
	whole := bytes.Join([][]byte{p[:end], w.lines, p[end:]}, nil)
	w.lines = nil
	if _, err := w.out.Write(whole); err != nil {
		return 0, err
	}
	return len(p), nil
}
