package audit

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestOnlyATrueCopyIsToldApartFromWrites(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", sandbox.Borrow(t, flavor), nil)
		e2e.CreateShop(p.Source)
		e2e.AddItems(p.Source, "1", "2")
		p.Wait()
		p.Mirror.Must("snapshot", "create", p.Name)
		swaps := 0
		swap := func(name string, statements ...string) {
			p.Source.Exec(append(append([]string{"USE shop", "CREATE TABLE " + name + " LIKE items"}, statements...),
				"RENAME TABLE items TO _items_old, "+name+" TO items", "DROP TABLE _items_old")...)
			swaps++
		}
		// The first is as pt-online-schema-change works, and the second as gh-ost does.
		swap("_items_new", "ALTER TABLE _items_new MODIFY id BIGINT, ADD price DECIMAL(6,2) NOT NULL DEFAULT 1.5",
			"CREATE TRIGGER osc AFTER INSERT ON items FOR EACH ROW "+
				"REPLACE INTO _items_new (id, name) VALUES (NEW.id, NEW.name)",
			"INSERT INTO items VALUES (3, 'meanwhile')",
			"INSERT LOW_PRIORITY IGNORE INTO _items_new (id, name) SELECT id, name FROM items LOCK IN SHARE MODE")
		swap("_items_gho", "ALTER TABLE _items_gho CHANGE name title VARCHAR(30), ADD note TEXT",
			"INSERT IGNORE INTO _items_gho (id, title, price) (SELECT id, name, price FROM items)",
			"UPDATE items SET price = 2 WHERE id = 1", "UPDATE _items_gho SET price = 2 WHERE id = 1")
		swap("_items_new", "INSERT INTO _items_new SELECT * FROM items", "UPDATE _items_new SET price = 0 WHERE id = 2")
		p.Source.Exec("CREATE TABLE shop.pay LIKE shop.items", "ALTER TABLE shop.pay PARTITION BY HASH (id)")
		swap("_items_new", "INSERT INTO _items_new (id) VALUES (8)",
			"ALTER TABLE pay EXCHANGE PARTITION p0 WITH TABLE _items_new", "TRUNCATE _items_new",
			"INSERT INTO _items_new SELECT * FROM items")
		p.Source.Exec("CREATE TABLE shop._loot_new LIKE shop.items", "INSERT INTO shop._loot_new (id) VALUES (9)")
		verdicts := awaitVerdicts(t, p, swaps)
		e2e.WantMention(t, "the verdicts", verdicts, "_items_new .*true copy of its 3 rows",
			"_items_gho .*true copy of its 3 rows, with name as title", "_items_new .*rows had other values",
			"_items_new .*may have put its rows to another use")
		p.Wait()
		var own []string
		for _, r := range p.Search("--op", "insert,update", "--except-copies") {
			own = append(own, r.Table+" "+r.After.Get("id"))
		}
		e2e.WantList(t, "the writes", own, "items 1", "items 2", "items 3", "items 1",
			"_items_new 1", "_items_new 2", "_items_new 3", "_items_new 2",
			"_items_new 8", "_items_new 1", "_items_new 2", "_items_new 3", "_loot_new 9")
		e2e.WantMention(t, "a search", p.Mirror.Must("audit", "search", "--table", "shop._items_gho"),
			"copy of shop.items")
		e2e.WantMention(t, "the report", p.Mirror.Must("audit", "report", "--by", "table", "--op", "insert,update"),
			`COPIED +TOTAL`, `_items_gho +0 +0 +0 +4 +4`, `_items_new +7 +1 +0 +3 +11`)
		e2e.WantMention(t, "the pack", makePack(t, p.Mirror.Client).read(t, "summary.html"),
			"online schema changes</td><td>7<", "<td>copy</td><td>FAILED")
	})
}

func TestWhatACopyMayAddAndWhatItMayNotHide(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", sandbox.Borrow(t, flavor), nil)
		e2e.CreateShop(p.Source)
		p.Wait()
		p.Mirror.Must("snapshot", "create", p.Name)
		const columns, fill = " (id INT PRIMARY KEY, price INT)", "INSERT INTO _T_new (id, price) SELECT * FROM T"
		var verdicts []string
		swap := func(name, verdict string, statements ...string) {
			all := slices.Concat([]string{
				"USE shop", "CREATE TABLE T" + columns, "INSERT INTO T VALUES (1, 5), (7, 5)",
				"CREATE TABLE _T_new" + columns,
			}, statements, []string{"RENAME TABLE T TO _T_old, _T_new TO T"})
			for i := range all {
				all[i] = strings.NewReplacer("_T_", "_"+name+"_", " T ", " "+name+" ").Replace(all[i] + " ")
			}
			p.Source.Exec(all...)
			verdicts = append(verdicts, "_"+name+"_new .*"+verdict)
		}
		swap("defaults", "was a true copy", "ALTER TABLE _T_new ADD a ENUM('x', 'y') NOT NULL, "+
			"ADD b BIT(1) NOT NULL DEFAULT b'0', ADD c BIT(1) DEFAULT 1, ADD d DOUBLE DEFAULT 0.0, "+
			"ADD e VARBINARY(4) NOT NULL DEFAULT '', ADD f TIMESTAMP NULL DEFAULT NULL", fill)
		swap("saved", "had other values", "ALTER TABLE _T_new MODIFY price INT AS (IF(id = 7, 0, 5)) STORED",
			"INSERT INTO _T_new (id) SELECT id FROM T")
		swap("computed", "column price is generated", "ALTER TABLE _T_new CHANGE price was INT",
			"ALTER TABLE _T_new ADD price INT AS (IF(id = 7, 0, was)) VIRTUAL",
			"INSERT INTO _T_new (id, was) SELECT * FROM T")
		swap("viewed", "another use", "CREATE VIEW live AS SELECT * FROM _T_new", "DROP TABLE _T_new",
			"CREATE TABLE _T_new"+columns, "INSERT INTO _T_new VALUES (9, 9)", "DELETE FROM _T_new", fill)
		swap("retried", "was a true copy", "DROP TABLE IF EXISTS _T_new, _T_old", "CREATE TABLE _T_new"+columns, fill)
		e2e.WantMention(t, "the verdicts", awaitVerdicts(t, p, len(verdicts)), verdicts...)
	})
}

func awaitVerdicts(t *testing.T, p *rig.Pipeline, count int) (verdicts string) {
	t.Helper()
	rig.Eventually(t, func() error {
		verdicts = p.Mirror.Must("audit", "search", "--op", "admin", "--text", "took the place")
		if strings.Count(verdicts, "took the place") != count {
			return errors.New("the verdicts are: " + verdicts)
		}
		return nil
	})
	return verdicts
}
