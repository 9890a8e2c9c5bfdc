package orphan

import (
	"cmp"
	"fmt"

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

type redo struct{ *undosql.Plan }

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
