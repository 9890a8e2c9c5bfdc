package console

import (
	"context"
	"errors"

	"github.com/dustin/go-humanize"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// verificationPages compare a standby with its source, show what differs, and repair that.
type verificationPages struct{ *visit }

func verificationRoutes() []Route {
	return []Route{
		{"POST /recovery/{source}/verify", access.VerifyStandby, on(verificationPages.verify)},
		{"GET /recovery/{source}/differences", access.ReadDifferences, on(verificationPages.differences)},
	}
}

const mostDifferences = 2000

func (v verificationPages) verify() error {
	request := api.VerifyRequest{Target: v.target(), Repair: v.r.PostForm.Has("repair")}
	return jobForm(v).begin(verificationJob, func(ctx context.Context, source string) (outcome, error) {
		result, err := v.mirror.Verify(ctx, source, request)
		text := plural(int64(len(result.Differences)), "difference") + " in " + plural(result.Rows, "row")
		if request.Repair {
			text += ", after the repair of " + humanize.Comma(int64(len(result.Repaired)))
		}
		o := foundOutcome(text, len(result.Differences) > 0)
		if request.Repair && len(result.Differences) > 0 {
			o.Concerns = []string{"a repair drops no table, database, account or grant, and fills no table that " +
				"the agent leaves out; the mirror's log says why the standby refused an account"}
		}
		return o, err
	})
}

type differencesPage struct {
	Focus focus
	// Found is nil unless the mirror has it. Unlisted counts the differences that have been cut from it.
	Found    *api.Verification
	Unlisted int
}

// Row leads to the history of a difference's row. It is empty without a key.
func (p differencesPage) Row(d checkup.Difference) string {
	if !d.NamesRow() || d.WholeRow || d.Key == erasure.Placeholder {
		return ""
	}
	var keys []string
	for _, field := range erasure.RowNamed(d.Key) {
		keys = append(keys, trail.KeyFor(field))
	}
	if len(keys) != len(d.KeyColumns.Names()) { // A value looks like another column.
		return ""
	}
	return address("/trail/row", rowValues(p.Focus.Name, trail.TableFor(d.TableName), keys))
}

func (v verificationPages) differences() error {
	source, err := v.source()
	if err != nil {
		return err
	}
	p := differencesPage{Focus: focusOn(source, v.target())}
	found, err := v.mirror.Differences(v.ctx, source.Name, p.Focus.Target)
	if err == nil {
		p.Unlisted = max(len(found.Differences)-mostDifferences, 0)
		found.Differences = found.Differences[:len(found.Differences)-p.Unlisted]
		p.Found = &found
	} else if !errors.Is(err, refusal.NotFound) { // The page says that in its own words.
		return err
	}
	return render(v.visit, "differences", "What differs on the standby", p)
}
