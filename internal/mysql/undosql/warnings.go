package undosql

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// mostOfATopic keeps many warnings of one topic from burying the others.
const mostOfATopic = 20

// These are the topics of the warnings that need not be accepted.
const (
	harmless undo.Risk = ""
	erased   undo.Risk = "erased"
)

type warnings map[undo.Risk][]string

func (w warnings) add(about undo.Risk, text string) {
	switch texts := w[about]; {
	case len(texts) > mostOfATopic, slices.Contains(texts, text):
	case len(texts) == mostOfATopic:
		w[about] = append(texts, "there are more like the last")
	default:
		w[about] = append(texts, text)
	}
}

func (w warnings) all() (texts []string) {
	for _, risk := range undo.Risks {
		texts = append(texts, w[risk]...)
	}
	return slices.Concat(texts, w[erased], w[harmless])
}

// warnOfTables adds what only the whole plan shows.
func (p *Plan) warnOfTables() {
	if p.scalars.count > 0 {
		p.warnings.add(harmless, "a JSON document holds a TIMESTAMP, BLOB or BIT value, "+
			"so the SQL needs the privilege CREATE TEMPORARY TABLES on "+p.scalars.database)
	}
	if p.undone > 0 {
		p.warnings.add(harmless, english.Plural(p.undone, "change has", "changes have")+" been reversed already")
	}
	for _, t := range p.changedTables() {
		if t.nontransactional && t.events != 0 && p.share.Changes > 1 {
			p.warnings.add(undo.Nontransactional,
				fmt.Sprintf("%s is not transactional, so if a step fails, what earlier steps "+
					"did to it stays (with GTIDs, MySQL needs it undone apart from InnoDB tables)", t.name))
		}
	}
}

var nontransactionalEngines = []string{
	"myisam", "aria", "memory", "heap", "csv", "archive", "mrg_myisam", "merge", "blackhole",
}

// Where no statement has named the engine, the way that the transaction was logged gives it away.
func isNontransactional(engine string, txn stream.Transaction) bool {
	return slices.Contains(nontransactionalEngines, engine) || engine == "" && txn.Ending == stream.Unsafe
}
