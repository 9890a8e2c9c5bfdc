package rebuild_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/rebuild"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestAValueThatTheServerWouldAlterIsRefused(t *testing.T) {
	sandbox.Each(t, func(t *testing.T, flavor sandbox.Flavor) {
		target := connect(t, flavor,
			"CREATE TABLE d.t (e ENUM('a'), n TINYINT, s VARCHAR(9) CHARACTER SET utf8mb4)")
		table := &extract.Table{
			Name: change.TableName{Database: "d", Table: "t"},
			Columns: []extract.Column{
				{Name: "e", Type: "enum"}, {Name: "n", Type: "tinyint"}, {Name: "s", Type: "varchar"},
			},
			Written: 3,
		}
		run(t, target, "START TRANSACTION")
		for _, add := range []func(context.Context, *extract.Table, []byte) error{target.Insert, target.LoadData} {
			if err := add(t.Context(), table, []byte("(0,1,'é')\n")); err != nil {
				t.Errorf("an ENUM's empty value is stored as it is, but: %v", err)
			}
			for column, row := range map[string]string{"`n`": "(1,300,'')\n", "`s`": "(1,1,'a\xff')\n"} {
				err := add(t.Context(), table, []byte(row))
				if err == nil || !strings.Contains(err.Error(), "the column "+column) {
					t.Errorf("adding %q gave %v", row, err)
				}
			}
		}
		var empty int
		if err := target.Scan(t.Context(), "SELECT COUNT(*) FROM d.t WHERE e = 0", &empty); err != nil || empty != 2 {
			t.Errorf("two rows were added, and there are %d (%v)", empty, err)
		}
		t.Run("LOAD DATA stores what INSERT does", func(t *testing.T) { loadDataStoresWhatInsertDoes(t, target) })
	})
}

func loadDataStoresWhatInsertDoes(t *testing.T, target *rebuild.Target) {
	table := &extract.Table{}
	var definitions []string
	for i, declared := range []string{
		"int AUTO_INCREMENT PRIMARY KEY", "enum('2','1')", "set('2','1')", "bit(64)", "year", "float",
		"timestamp(3) NULL", "text CHARACTER SET utf16", "varchar(9) CHARACTER SET sjis", "blob",
	} {
		name := fmt.Sprint("c", i)
		definitions = append(definitions, name+" "+declared)
		table.Columns = append(table.Columns, extract.Column{Name: name, Type: firstWord.FindString(declared)})
	}
	table.Written = len(table.Columns)
	lines := []byte(`(0,1,1,18446744073709551615,0000,1.100000023841858e+00,'0000-00-00 00:00:00.000','','NULL','\\N')
(11,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL)
(12,2,0,49,2000,1e-45,'2038-01-19 03:14:07.999','` + "\x00\\'\x00,','\x95\\\\','\x00\r\x1a\t\xff" + `\'\',\')\n(\\')
`)
	var checksums []string
	for name, add := range map[string]func(context.Context, *extract.Table, []byte) error{
		"inserted": target.Insert, "loaded": target.LoadData,
	} {
		table.Name = change.TableName{Database: "d", Table: name}
		run(t, target, "CREATE TABLE d."+name+" ("+strings.Join(definitions, ", ")+")", "START TRANSACTION")
		before := inserts(t, target)
		if err := add(t.Context(), table, lines); err != nil {
			t.Fatal(err)
		}
		if name == "loaded" && target.Dialect.MySQLSince(80000) && inserts(t, target) != before {
			t.Errorf("the rows were left to an INSERT")
		}
		var sum string
		if err := target.Scan(t.Context(), "CHECKSUM TABLE d."+name, new(string), &sum); err != nil {
			t.Fatal(err)
		}
		checksums = append(checksums, sum)
	}
	if checksums[0] != checksums[1] {
		t.Errorf("the tables have the checksums %v", checksums)
	}
}

var firstWord = regexp.MustCompile(`^\w+`)

func inserts(t *testing.T, target *rebuild.Target) (count int) {
	if err := target.Scan(t.Context(), "SHOW SESSION STATUS LIKE 'Com_insert'", new(string), &count); err != nil {
		t.Fatal(err)
	}
	return count
}

func connect(t *testing.T, flavor sandbox.Flavor, create string) *rebuild.Target {
	server := sandbox.Start(t, flavor, "--local-infile")
	server.Exec("CREATE DATABASE d", create)
	dsn, err := dbconn.ParseDSN(server.DSN())
	if err != nil {
		t.Fatal(err)
	}
	target, err := rebuild.Connect(t.Context(), dsn, sqltext.Dialect{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(target.Close)
	return target
}

func run(t *testing.T, target *rebuild.Target, statements ...string) {
	for _, statement := range statements {
		if err := target.Exec(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
	}
}
