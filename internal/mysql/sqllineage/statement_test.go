package sqllineage

import (
	"testing"

	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

func TestOnlyAnUpdateThatCopiesNothingIsPassedOver(t *testing.T) {
	for text, want := range map[string]bool{
		"UPDATE t SET a = 1, b = 'c' WHERE c = d":             true,
		"update `t` set `a` = `a` + 1.5":                      true,
		"UPDATE t SET a = 1, b = a":                           false,
		"UPDATE t SET a = `b` WHERE id = 1":                   false,
		"UPDATE t SET a = @card":                              false,
		"UPDATE t, u SET t.a = 1":                             false,
		"UPDATE t, u SET a = u.a":                             false,
		"UPDATE t SET a = (SELECT a FROM u)":                  false,
		"UPDATE t SET a = 1 /*! + b */":                       false,
		"INSERT INTO t SET a = 1 ON DUPLICATE KEY UPDATE a=1": false,
	} {
		if got := setsLiterals(sqltext.NewParser(text, sqltext.GuessDialect(text))); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}
