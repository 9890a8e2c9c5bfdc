package dictionary_test

import (
	"fmt"
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// checkCollations asks the server what each column of the table c takes for equal. The dictionary must never
// overlook more, and with all set, not less either.
func (s *session) checkCollations(all bool) {
	for _, row := range s.query("SELECT column_name, character_set_name, collation_name " +
		"FROM information_schema.columns WHERE table_schema = 'd' AND table_name = 'c'") {
		_, collation := s.dict.ColumnType(named("c"), row[0], s.at)
		for _, pair := range [][2]string{{"a", "A"}, {"e", "é"}, {"a", "a "}, {"i", "I"}, {"u", "Ü"}, {"a", "å"}} {
			equal := s.query(fmt.Sprintf("SELECT CONVERT('%s' USING %s) COLLATE `%s` = CONVERT('%s' USING %[2]s)",
				pair[0], row[1], row[2], pair[1]))[0][0] == "1"
			if ours := collation.Fold(pair[0]) == collation.Fold(pair[1]); ours != equal && (ours || all) {
				s.t.Errorf("in %s, which is %s, the server says %t to %q being equal", row[0], row[2], equal, pair)
			}
		}
	}
}

func testCollations(t *testing.T, s *session) {
	run := func(text string) {
		if err := s.run(text); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
	run("ALTER DATABASE d COLLATE utf8mb4_bin")
	for _, text := range []string{
		"CREATE TABLE c (a CHAR(2), b CHAR(2) CHARSET utf8mb4, c TEXT COLLATE utf8mb4_unicode_ci, d ENUM('x'))",
		"ALTER TABLE c CHARSET utf8mb4, ADD e CHAR(2), ADD f CHAR(2) BINARY",
		"ALTER TABLE c MODIFY a CHAR(3), CHANGE b g CHAR(2) CHARSET utf8 COLLATE utf8_bin",
		"ALTER TABLE c CONVERT TO CHARSET utf8mb4 COLLATE utf8mb4_bin",
		"ALTER TABLE c ADD h CHAR(2), ADD s CHAR(2) CHARSET latin1",
		"ALTER TABLE c CONVERT TO CHARSET utf8mb4",
	} {
		run(text)
		s.checkCollations(true)
	}
	if s.dialect.MariaDBSince(110200) {
		run("SET character_set_collations = 'utf8mb4=utf8mb4_bin,utf8mb3=uca1400_nopad_ai_cs'")
		for _, text := range []string{
			"ALTER TABLE c ADD i CHAR(2) CHARSET utf8mb4, ADD j CHAR(2) CHARSET utf8, ADD k NCHAR(2)",
			"ALTER TABLE c CONVERT TO CHARSET utf8mb4",
			"CREATE OR REPLACE TABLE c (a CHAR(2)) CHARSET utf8mb3",
		} {
			run(text)
			s.checkCollations(true)
		}
		run("SET character_set_collations = DEFAULT")
	}
	if _, collation := s.dict.ColumnType(named("c"), "none", s.at); collation != change.Collation(0) {
		t.Errorf("an unknown column has the collation %d", collation)
	}
	if !sandbox.Long() {
		return
	}
	for _, row := range s.query("SELECT collation_name FROM information_schema.collations " +
		"WHERE character_set_name IN ('utf8mb4', 'latin1', 'latin2') OR character_set_name IS NULL") {
		run("DROP TABLE c")
		run("CREATE TABLE c (a CHAR(2) COLLATE " + row[0] + ") CHARSET utf8mb4")
		s.checkCollations(false)
	}
}
