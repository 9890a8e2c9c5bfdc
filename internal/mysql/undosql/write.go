package undosql

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
)

// WriteSQL writes comments, which hold the warnings, and then the SQL if there is anything to reverse.
// It writes the same each time.
func (p *Plan) WriteSQL(out io.Writer) error {
	s := &script{Writer: bufio.NewWriterSize(out, 64<<10), scalars: p.scalars, store: p.store, skips: p.SkipConflicts}
	verb := "undo"
	if p.forward {
		verb = "redo"
	}
	s.comment(fmt.Sprintf(undo.Headline, verb, p.share.Changes, p.share.Attributed, p.source))
	for _, warning := range append(p.warnings.all(), p.conflicts.Warnings(p.SkipConflicts)...) {
		s.comment(undo.WarningMark + warning)
	}
	if p.share.Changes > 0 {
		p.writeBody(s)
	}
	return cmp.Or(p.store.Err(), s.Flush())
}

func (p *Plan) writeBody(s *script) {
	tables := p.changedTables()
	s.begin(tables, p.noTriggerFires(tables))
	s.countsWrites = !p.accepts(undo.Triggers) && len(tables) > 0
	if s.countsWrites {
		s.statement(setBlind(tables))
	} else {
		s.statement("SET " + blind + " = FALSE")
	}
	for _, t := range tables {
		if t.shortcut != nil {
			s.statement(t.setShortcut())
		}
	}
	wrapper := newWrapper(s, p.source+p.needs.first.Long(), tables)
	p.prepare(s, wrapper)
	s.startTransaction()
	if p.twins.checks != nil {
		s.all(p.twins.checks.inOrder())
	}
	steps := p.steps.backward()
	if p.forward {
		steps = p.steps.inOrder()
	}
	s.watchingWrites(steps)
	s.all(p.lastChecks.backward())
	if check, needed := noUnknownCascades(tables); needed && !p.accepts(undo.Cascades) {
		s.check(check)
	}
	s.commit(!slices.ContainsFunc(tables, func(t *table) bool { return t.nontransactional }) || p.share.Changes == 1)
	wrapper.unwrap()
	for _, r := range p.restorations {
		if r.temporary != "" {
			s.statement("DROP TEMPORARY TABLE IF EXISTS " + r.temporary)
		}
		s.all(slices.Values(r.finish))
	}
	s.objects(p.objects(true))
	s.end()
}

// prepare writes what cannot be part of a transaction.
func (p *Plan) prepare(s *script, wrapper *wrapper) {
	for _, r := range p.restorations {
		s.all(slices.Values(r.define))
	}
	s.objects(p.objects(false))
	if len(p.restorations) > 0 {
		s.stopIfFailed()
	}
	wrapper.wrap()
	s.makeScalarTables()
	for _, r := range p.restorations {
		s.all(r.stage.inOrder())
	}
}

// objects yields the events, which must wait for the rows, or else all others.
func (p *Plan) objects(events bool) iter.Seq[*inventory.Object] {
	return func(yield func(*inventory.Object) bool) {
		for _, r := range p.restorations {
			for _, o := range r.objects {
				if (o.Kind == "EVENT") == events && !yield(o) {
					return
				}
			}
		}
	}
}
