package undosql

import (
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
)

// orAccept ends the comment on a check.
func orAccept(risk undo.Risk) string {
	return "; to go on all the same, ask again with --accept " + string(risk)
}

func (p *Plan) accepts(risk undo.Risk) bool { return slices.Contains(p.Accepted, risk) }

// Judge ends the plan. The error is an *undo.NotWhole if it has a risk that has not been accepted.
func (p *Plan) Judge() error {
	p.warnOfTables()
	p.warnOfUnnamed()
	refusal := &undo.NotWhole{Causes: map[undo.Risk][]string{}, Accepted: p.Accepted}
	for _, risk := range undo.Risks {
		if causes := p.warnings[risk]; len(causes) > 0 && !p.accepts(risk) {
			refusal.Causes[risk] = causes
		}
	}
	if len(refusal.Causes) == 0 || p.share.Changes == 0 && len(p.needs.destructions) == 0 {
		return nil
	}
	return refusal
}
