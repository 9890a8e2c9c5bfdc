package undosql

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// wrapper holds triggers off for the script's own session.
type wrapper struct {
	*script
	tables []*table
	// token is what that session has in a variable.
	token uint32
}

func newWrapper(s *script, seed string, tables []*table) *wrapper {
	w := &wrapper{script: s, token: crc32.ChecksumIEEE([]byte(seed))}
	for _, t := range tables {
		if len(t.triggers.held)+len(t.triggers.lost) > 0 {
			w.tables = append(w.tables, t)
		}
	}
	return w
}

func (w *wrapper) create(t *table, o *inventory.Object, name, condition string) {
	body := bodyOf(o)
	if condition != "" {
		body = "IF " + condition + " THEN\n" + body + ";\nEND IF"
	}
	w.verbatim(o.Definitions[0], t.name.Database, fmt.Sprintf("CREATE %s TRIGGER %s %s ON %s FOR EACH ROW %s",
		o.Trigger.Definer, sqltext.QuoteName(name), o.Trigger.Timing, sqltext.QuoteName(t.name.Table), body))
}

func (w *wrapper) drop(t *table, name string) {
	fmt.Fprintf(w, "DROP TRIGGER IF EXISTS %s.%s;\n", sqltext.QuoteName(t.name.Database), sqltext.QuoteName(name))
}

// wrap first makes a copy of each that does nothing, so that none is dropped that this account cannot make again.
func (w *wrapper) wrap() {
	const probe = "afterimage_undo_probe"
	if len(w.tables) == 0 {
		return
	}
	w.stopIfFailed()
	for _, t := range w.tables {
		for _, o := range slices.Concat(t.triggers.held, t.triggers.lost) {
			fmt.Fprintln(w)
			turn := w.announce("this account must be able to make the trigger " + o.Name.String() + " again" +
				orAccept(undo.Triggers))
			w.drop(t, probe)
			w.create(t, o, probe, "FALSE")
			w.succeeded(turn, "")
			w.drop(t, probe)
		}
		fmt.Fprintln(w)
		turn := w.announce("this account must be able to lock " + t.name.String() + orAccept(undo.Triggers))
		fmt.Fprintf(w, "LOCK TABLES %s WRITE;\n", inventory.Qualified(t.name))
		w.succeeded(turn, "")
		fmt.Fprintln(w, "UNLOCK TABLES;")
	}
	w.stopIfFailed()
	fmt.Fprintf(w, "SET @afterimage_undo = %d;\n", w.token)
	others := fmt.Sprint(strings.TrimPrefix(guardPrefix, "IF "), w.token, ")")
	w.replace("have its triggers pass over this session.", others)
}

func (w *wrapper) unwrap() {
	if len(w.tables) > 0 {
		w.replace("make its triggers as they were.", "")
		fmt.Fprintln(w, "SET @afterimage_undo = NULL;")
	}
}

// replace holds a lock, so that no write passes between a DROP and its CREATE.
func (w *wrapper) replace(comment, condition string) {
	for _, t := range w.tables {
		fmt.Fprintln(w)
		w.comment(t.name.String() + ": " + comment)
		fmt.Fprintf(w, "LOCK TABLES %s WRITE;\n", inventory.Qualified(t.name))
		for _, o := range slices.Concat(t.triggers.held, t.triggers.lost) {
			w.drop(t, o.Name.Table)
			w.create(t, o, o.Name.Table, condition)
			w.resetSession("")
		}
		fmt.Fprintln(w, "UNLOCK TABLES;")
	}
}
