package undosql

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// triggers is what the plan knows of a table's. No server lets a session turn one off. So the script wraps each
// that it would fire in a condition that only its own session fails, and unwraps it at the end. If the script dies
// in between, the trigger goes on working for everyone else.
type triggers struct {
	// known says that present has all.
	known   bool
	present []*inventory.Object
	// held are those of them that the script wraps, and lost are those that it makes again with their table.
	held, lost []*inventory.Object
	// writes has the tables that each may write to.
	writes map[*inventory.Object]inventory.Writes
	// fired is what the wanted changes that the log has did to the table.
	fired sqltext.Events
	// missed has the tables in which statements with wanted rows have written rows that are not wanted.
	missed map[change.TableName]sqltext.Events
}

func (t *triggers) noteStatement(events sqltext.Events, missed map[change.TableName]bool) {
	t.fired |= events
	for name := range missed {
		if t.missed == nil {
			t.missed = map[change.TableName]sqltext.Events{}
		}
		t.missed[name] |= events
	}
}

func (t *triggers) stamps(column string) bool {
	return slices.ContainsFunc(t.present, func(o *inventory.Object) bool {
		return o.Trigger.Before && o.Trigger.Events&sqltext.Updates != 0 && o.Assigns(column)
	})
}

// learnTriggers goes by the newest snapshot, which also has those that were made without the log.
func (f *follower) learnTriggers(*past.State) error {
	source, err := f.Open(f.end)
	if err != nil {
		return err
	}
	if f.held, err = past.Inventory(source, f.end); err != nil {
		return err
	}
	for _, t := range f.sorted {
		f.learnTriggersOf(t)
	}
	return nil
}

func (f *follower) learnTriggersOf(t *table) {
	held := f.held.Table(t.name)
	t.triggers.known, t.triggers.present = held.Known, held.Triggers
	t.triggers.writes = map[*inventory.Object]inventory.Writes{}
	for _, o := range held.Triggers {
		t.triggers.writes[o] = f.held.Reach(o.Program())
	}
}

// holdTriggers decides, for each table, whether its triggers are held off.
func (f *follower) holdTriggers() {
	for _, t := range f.changedTables() {
		var firing []*inventory.Object
		var names []string
		for _, o := range t.triggers.present {
			if o.Trigger.Events&t.fires != 0 {
				firing, names = append(firing, o), append(names, o.Name.Table)
			}
		}
		slices.Sort(names)
		has := fmt.Sprintf("%s has triggers (%s)", t.name, strings.Join(names, ", "))
		switch obstacle := f.obstacle(t, firing); {
		case firing == nil:
		case obstacle == "":
			t.triggers.held = firing
			f.warnings.add(harmless, has+"; the script holds them off for its own session, for which it needs "+
				"TRIGGER, LOCK TABLES and the right to name their definer")
		default:
			f.warnings.add(undo.Triggers, has+", which the SQL fires, and which may change the restored values or "+
				"other tables"+obstacle)
		}
		switch {
		case t.triggers.known, t.fresh:
		case f.accepts(undo.Triggers):
			f.warnings.add(undo.Triggers, fmt.Sprintf("%s is older than the archive and in no snapshot, so it may "+
				"have triggers that fire too; check with SHOW TRIGGERS", t.name))
		default:
			f.warnings.add(harmless, fmt.Sprintf("%s is older than the archive and in no snapshot, so the SQL needs "+
				"the privilege TRIGGER on it, to see that it fires none", t.name))
		}
	}
}

// obstacle says why some triggers are not held off, as the end of a sentence. It is empty if they are.
func (f *follower) obstacle(t *table, firing []*inventory.Object) string {
	if f.accepts(undo.Triggers) {
		return " (as accepted)"
	}
	if !f.covered {
		return " (with a snapshot from before the change, the script would hold them off)"
	}
	for _, o := range firing {
		if !f.canMake(o, t.name) {
			return " (" + o.Name.Table + " " + f.flawOf(o, t.name) + ")"
		}
	}
	// With the triggers off, nothing would take back what they wrote when the changes were made.
	for _, o := range t.triggers.present {
		for _, name := range slices.SortedFunc(maps.Keys(t.triggers.writes[o]), byName) {
			loggedApart := slices.Contains(nontransactionalEngines, f.present.Describe(name, f.end).Engine) &&
				f.tables[name] == nil && o.Trigger.Events&t.triggers.fired != 0
			if t.triggers.missed[name]&o.Trigger.Events != 0 || loggedApart {
				return fmt.Sprintf(" (%s wrote to %s; match those rows too, as with --transaction or a list in "+
					"--table, and no trigger fires)", o.Name.Table, name)
			}
		}
	}
	return ""
}

// canMake reports whether the script can print an object.
func (f *follower) canMake(o *inventory.Object, table change.TableName) bool {
	return f.flawOf(o, table) == ""
}

func (f *follower) flawOf(o *inventory.Object, table change.TableName) string {
	unprintable := func(d inventory.Definition) bool { return !isVerbatim(d.Text, d.Dialect) }
	masked := func(d inventory.Definition) bool { return !f.mayShow(f.Masks, d, o.Name, table) }
	switch names := inventory.Qualified(o.Name) + inventory.Qualified(table); {
	case !o.Sound:
		return "was broken"
	case !isVerbatim(names, sqltext.Dialect{}), slices.ContainsFunc(o.Definitions, unprintable):
		return "has characters that a script cannot hold"
	case slices.ContainsFunc(o.Definitions, masked):
		return "is masked for all but an admin"
	}
	return ""
}

const guardPrefix = "IF NOT (@afterimage_undo <=> "

// wrapped finds the body of a trigger that a script has left so.
var wrapped = regexp.MustCompile(`(?s)^` + regexp.QuoteMeta(guardPrefix) + `\d+\) THEN\s*(.*);\s*END IF$`)

func bodyOf(o *inventory.Object) string { return wrapped.ReplaceAllString(o.Trigger.Body, "$1") }

// triggersOn is a condition on information_schema.triggers.
func triggersOn(table change.TableName) string {
	return "event_object_schema = " + textOf(table.Database) + " AND event_object_table = " + textOf(table.Table)
}

// firedTriggers is the end of a query for those that the steps would fire, as far as the account can see them.
func firedTriggers(tables []*table) string {
	conditions := make([]string, len(tables))
	for i, t := range tables {
		var events []string
		for op, event := range eventOf {
			if t.fires&event != 0 {
				events = append(events, "'"+strings.ToUpper(string(op))+"'")
			}
		}
		slices.Sort(events)
		conditions[i] = triggersOn(t.name) + " AND event_manipulation IN (" + strings.Join(events, ", ") + ")"
		for _, o := range t.triggers.held {
			conditions[i] += " AND trigger_name <> " + textOf(o.Name.Table)
		}
	}
	return "FROM information_schema.triggers\n  WHERE " + strings.Join(conditions, "\n    OR ")
}

// noTriggerFires is the condition on which a script begins. The mirror cannot know of one that was made or changed
// without the log, or after the script.
func (p *Plan) noTriggerFires(tables []*table) string {
	if p.accepts(undo.Triggers) {
		return "TRUE"
	}
	conditions := []string{"NOT EXISTS (SELECT 1 " + firedTriggers(tables) + ")"}
	for _, t := range tables {
		if !t.triggers.known && !t.fresh {
			conditions = append(conditions, seesTriggers(t.name))
		}
		for _, o := range t.triggers.held {
			same := triggersOn(t.name) + " AND trigger_name = " + textOf(o.Name.Table)
			if body := bodyOf(o); !respelled.MatchString(body) {
				// An earlier script may have left it wrapped, and so may the SQL apply of what was a standby.
				same += fmt.Sprintf("\n    AND (action_statement = %s\n      OR LOCATE('@afterimage_', "+
					"action_statement) AND LOCATE(%[1]s, action_statement))", textOf(body))
			}
			conditions = append(conditions, "EXISTS (SELECT 1 FROM information_schema.triggers WHERE "+same+")")
		}
	}
	return strings.Join(conditions, "\n  AND ")
}

// respelled finds what a server may list in another spelling: escapes, comments, introducers, and all but ASCII.
var respelled = regexp.MustCompile(`\\|''|""|/\*|--|#|\w['"]|\b_\w+\s|[^\t\n -~]`)
