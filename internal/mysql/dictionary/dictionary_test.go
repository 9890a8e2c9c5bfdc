package dictionary_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

func at(offset int) stream.Position {
	return stream.Position{Base: "binlog", File: 1, Offset: int64(offset)}
}

func statement(offset int, text string) engine.Statement {
	return engine.Statement{
		At: at(offset), Text: text, Dialect: engine.Dialect{Version: 80402}, Database: "d", ServerCharset: "utf8",
	}
}

func reading(from, to int, creates ...string) engine.SchemaReading {
	r := engine.SchemaReading{From: at(from), To: at(to), Version: 80402}
	for _, create := range creates {
		name := sqltext.Summarize(create, sqltext.Dialect{}, "d").Tables[0]
		r.Tables = append(r.Tables, engine.TableReading{Name: name, Create: create})
	}
	return r
}

// show writes the candidates of a table, parted by "|".
func show(d *dictionary.Dictionary, table string, offset int) string {
	var tables []string
	for _, candidate := range d.Candidates(named(table), at(offset)) {
		var columns []string
		for _, c := range candidate.Columns {
			columns = append(columns, strings.TrimSpace(c.Name+" "+dictionary.SQLType(c)+" "+c.Charset))
		}
		tables = append(tables, strings.Join(columns, ", "))
	}
	return strings.Join(tables, " | ")
}

// TestStories runs testdata/stories.txt, which explains its own format.
func TestStories(t *testing.T) {
	text, err := os.ReadFile("testdata/stories.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, story := range strings.Split(strings.TrimSpace(string(text)), "\n\n")[1:] {
		lines := strings.Split(story, "\n")
		t.Run(strings.TrimPrefix(lines[0], "# "), func(t *testing.T) {
			d := dictionary.New()
			for _, line := range lines[1:] {
				if got, want := tell(t, d, line); got != want {
					t.Errorf("%s\n got: %s", line, got)
				}
			}
		})
	}
}

func tell(t *testing.T, d *dictionary.Dictionary, line string) (got, want string) {
	head, rest, _ := strings.Cut(line, ":")
	rest = strings.TrimSpace(rest)
	var (
		offset, to int
		verb, name string
	)
	if n, _ := fmt.Sscan(head, &offset, &verb, &name); n == 0 {
		t.Fatalf("no position in %q", line)
	}
	_, _ = fmt.Sscan(name, &to)
	switch s := statement(offset, rest); verb {
	case "", "failed", "mariadb", "thread":
		s.Failed, s.ThreadID = verb == "failed", uint32(to)
		if verb == "mariadb" {
			s.Dialect = engine.Dialect{MariaDB: true, Version: 101119}
		}
		d.Apply(s)
	case "restart":
		d.Apply(engine.Statement{At: at(offset), Restart: true})
	case "read", "folded":
		r := reading(offset, max(offset, to), strings.Split(rest, ";")...)
		if verb == "folded" {
			r.LowerCaseNames = 1
		}
		d.Learn(r)
	case "charset":
		r := reading(offset, max(offset, to))
		r.Databases = []engine.DatabaseReading{{Name: "d", Charset: rest}}
		d.Learn(r)
	case "show":
		return show(d, name, offset), rest
	case "why":
		return d.Describe(named(name), at(offset)).Reason, rest
	case "children":
		var children []string
		for _, child := range d.Children(named(name), at(offset)) {
			children = append(children, fmt.Sprint(child.Name.Table, " ", child.Key.Name, " ", child.Key.ParentColumns))
		}
		return strings.Join(children, ", "), rest
	default:
		t.Fatalf("no such verb in %q", line)
	}
	return "", ""
}

func TestVersionKeepsItsAddress(t *testing.T) {
	d := dictionary.New()
	d.Apply(statement(10, "CREATE TABLE t (a INT)"))
	before := d.Describe(named("t"), at(15))
	d.Learn(reading(5, 5, "CREATE TABLE other (a INT)")) // This has the log applied again.
	if after := d.Describe(named("t"), at(10)); after != before || !after.Exists || after.Since != at(10) {
		t.Errorf("%+v became %+v", before, after)
	}
	lookUp := func() {
		d.Candidates(named("t"), at(20))
		d.Candidates(named("other"), at(1))
		d.Children(named("t"), at(20))
	}
	if n := testing.AllocsPerRun(10, lookUp); n > 0 {
		t.Errorf("looking up takes %v allocations", n)
	}
}

// A mirror that starts again learns its readings at other times than it first did.
func TestAnswersDoNotDependOnWhenReadingsArrive(t *testing.T) {
	const length = 40
	for seed := range uint64(200) {
		g, truth := generator{rand.New(rand.NewPCG(seed, 1))}, dictionary.New()
		truth.Apply(statement(1, "CREATE DATABASE d"))
		for _, table := range []string{"t1", "t2"} {
			truth.Apply(statement(1, "CREATE TABLE "+table+" (a INT, b CHAR(2), c DATE)"))
		}
		prompt, late := dictionary.New(), dictionary.New()
		var readings []engine.SchemaReading
		for offset := 2; offset < length; offset++ {
			s := statement(offset, g.statement())
			for _, d := range []*dictionary.Dictionary{truth, prompt, late} {
				d.Apply(s)
			}
			if table := g.expand("<t>"); show(truth, table, offset) != "" {
				columns := strings.NewReplacer(" utf8mb3", "", " utf8mb4", "", " latin1", "", " gbk",
					"").Replace(show(truth, table, offset))
				readings = append(readings,
					reading(offset-g.IntN(2), offset, "CREATE TABLE "+table+" ("+columns+") CHARSET gbk"))
				prompt.Learn(readings[len(readings)-1])
			}
		}
		late.Learn(readings...)
		for offset := range length {
			for _, table := range grammar["t"] {
				if a, b := show(prompt, table, offset), show(late, table, offset); a != b {
					t.Fatalf("seed %d, %s at %d: %q or %q", seed, table, offset, a, b)
				}
			}
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	d := dictionary.New()
	d.Apply(statement(1, "CREATE TABLE t (c1 INT)"))
	var group sync.WaitGroup
	group.Go(func() {
		for i := 2; i < 100; i++ {
			d.Apply(statement(i, fmt.Sprintf("ALTER TABLE t ADD c%d INT", i)))
			d.Learn(reading(i, i, fmt.Sprintf("CREATE TABLE u%d (a INT)", i)))
		}
	})
	for range 1000 {
		if got := show(d, "t", 1); got != "c1 int" {
			t.Errorf("the first version reads %q", got)
			break
		}
	}
	group.Wait()
}

func TestReadCreate(t *testing.T) {
	got, err := dictionary.ReadCreate("CREATE TABLE t (Id INT(4) ZEROFILL, e ENUM('a ') INVISIBLE, PRIMARY KEY (id), "+
		"KEY ((id + 1)), FOREIGN KEY (id) REFERENCES p (k) ON DELETE SET NULL)", sqltext.Dialect{}, "d")
	want := &engine.Table{
		Columns: []engine.Column{
			{
				Name: "Id", Type: "int", Length: 4, Scale: -1, Unsigned: true, Zerofill: true,
				Declared: engine.Declaration{NotNull: true, SQL: "INT(4) ZEROFILL"},
			},
			{
				Name: "e", Type: "enum", Length: -1, Scale: -1, Labels: []string{"a"}, Invisible: true,
				Declared: engine.Declaration{SQL: "ENUM('a ') INVISIBLE"},
			},
		},
		Indexes: []engine.Index{{Name: "functional_index", Parts: []engine.IndexPart{{}}}},
		Hidden:  1, PrimaryKey: []string{"Id"},
		ForeignKeys: []engine.ForeignKey{
			{
				Name: "t_ibfk_1", Columns: []string{"id"}, Parent: named("p"), ParentColumns: []string{"k"},
				OnDelete: engine.SetNull,
			},
		},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, text := range []string{
		"", "CREATE VIEW v AS SELECT 1", "CREATE TABLE t LIKE u", "CREATE TABLE t (a INT) SELECT 1",
		"CREATE TABLE t (a INT", "CREATE TABLE t (a TENSOR)", "CREATE TABLE t (a INT, A INT)",
		"CREATE TABLE t (a TEXT(100))",
	} {
		if table, err := dictionary.ReadCreate(text, sqltext.Dialect{}, "d"); err == nil {
			t.Errorf("%q gave %+v", text, table)
		}
	}
}

func FuzzFollow(f *testing.F) {
	script, err := os.ReadFile("testdata/ddl.sql")
	if err != nil {
		f.Fatal(err)
	}
	for _, line := range strings.Split(string(script), "\n") {
		f.Add("CREATE TABLE t (a INT KEY, b TEXT)\n"+strings.TrimPrefix(line, "?"), strings.HasPrefix(line, "?"))
	}
	f.Add("ALTER TABLE t ADD b TEXT, RENAME COLUMN c TO a, DROP KEY k\nRENAME TABLE t TO u, "+
		"u TO t\nCREATE TABLE v LIKE t", false)
	f.Fuzz(func(t *testing.T, text string, mariaDB bool) {
		d, lines := dictionary.New(), strings.Split(text, "\n")
		for i, line := range lines {
			s := statement(i+1, line)
			s.Dialect = engine.Dialect{MariaDB: mariaDB}
			d.Apply(s)
		}
		end := len(lines) + 1
		d.Learn(reading(end, end, "CREATE TABLE t (a INT, b TEXT, FOREIGN KEY (a) REFERENCES t (a)) CHARSET gbk"))
		if got := show(d, "t", end); got != "a int, b text gbk" {
			t.Errorf("the reading does not hold: %s", got)
		}
		for offset := range end {
			if about := d.Describe(named("t"), at(offset)); (about.Table == nil) == (about.Reason == "") {
				t.Errorf("at %d: %+v", offset, about)
			}
		}
	})
}

// BenchmarkRebuild is the start of a mirror whose log has 10,000 statements, with a reading after each.
func BenchmarkRebuild(b *testing.B) {
	for b.Loop() {
		d := dictionary.New()
		for i := 1; i <= 10000; i++ {
			table := fmt.Sprint("t", i%500)
			d.Apply(statement(i, "ALTER TABLE "+table+" MODIFY b VARCHAR(20)"))
			d.Learn(reading(i, i, "CREATE TABLE "+table+" (a INT PRIMARY KEY, b VARCHAR(20)) CHARSET gbk"))
		}
	}
}
