package rowvalue_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// doubt stands for a value that is not certain.
const doubt = "?"

func column(t *testing.T, definition string) *engine.Column {
	t.Helper()
	d, at := dictionary.New(), stream.Position{Epoch: 1, Offset: 4}
	d.Apply(engine.Statement{At: at, Text: "CREATE TABLE d.t (c " + definition + ") CHARSET utf8mb4"})
	described := d.Describe(change.TableName{Database: "d", Table: "t"}, at)
	if described.Table == nil {
		t.Fatal(definition, described.Reason)
	}
	return &described.Table.Columns[0]
}

func spell(v rowvalue.Value, certain bool) string {
	switch {
	case !certain:
		return doubt
	case v.Kind == rowvalue.Null:
		return "NULL"
	}
	return v.Data
}

func TestAConversionIsCertainOnlyIfItKeepsTheValue(t *testing.T) {
	for _, c := range []struct {
		from, to, value, want string
		widens                bool
	}{
		{"INT", "BIGINT", "-7", "-7", true},
		{"INT", "TINYINT", "127", "127", false},
		{"INT", "TINYINT", "128", doubt, false},
		{"INT", "BIGINT UNSIGNED", "-1", doubt, false},
		{"INT", "INT AUTO_INCREMENT KEY", "0", doubt, false},
		{"DECIMAL(6,2)", "DECIMAL(8,3)", "1.25", "1.250", true},
		{"DECIMAL(6,2)", "DECIMAL(9,1)", "1.25", doubt, false},
		{"DECIMAL(6,2)", "DECIMAL(6,3)", "1234.00", doubt, false},
		{"DOUBLE", "FLOAT", "1e+00", doubt, false},
		{"VARCHAR(3) CHARSET latin1", "VARCHAR(3)", "\xe9", "é", false},
		{"VARCHAR(3)", "VARCHAR(3) CHARSET utf8mb3", "😀", doubt, false},
		{"VARCHAR(3)", "VARCHAR(3) CHARSET latin1", "é", "\xe9", false},
		{"ENUM('a','b') CHARSET latin1", "ENUM('a','b')", "2", "2", false},
		{"VARCHAR(3)", "VARCHAR(2)", "abc", doubt, false},
		{"VARCHAR(3)", "CHAR(3)", "a ", "a", false},
		{"VARCHAR(3)", "TEXT", "a ", "a ", true},
		{"VARCHAR(100)", "TINYTEXT", "a", "a", false},
		{"VARBINARY(3)", "BINARY(3)", "a", doubt, false},
		{"ENUM('a','b')", "ENUM('a','b','c')", "2", "2", true},
		{"ENUM('a','b')", "ENUM('b','a')", "2", "1", false},
		{"SET('a','b')", "SET('a')", "3", doubt, false},
		{"DATETIME", "DATETIME(3)", "2020-01-02 03:04:05", "2020-01-02 03:04:05.000", true},
		{"DATETIME(3)", "DATETIME", "2020-01-02 03:04:05.500", doubt, false},
		{"DATETIME", "TIMESTAMP NULL", "2020-01-02 03:04:05", doubt, false},
	} {
		from, to := column(t, c.from), column(t, c.to)
		got, widens := spell(rowvalue.Convert(from, to, rowvalue.Of(c.value))), rowvalue.Widens(from, to)
		if got != c.want || widens != c.widens {
			t.Errorf("%q from %s to %s is %q, want %q; it widens: %v", c.value, c.from, c.to, got, c.want, widens)
		}
	}
}

func TestTheDefaultOfANewColumn(t *testing.T) {
	now := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	for definition, want := range map[string]string{
		"INT":                                     "NULL",
		"DECIMAL(4,2) NOT NULL":                   "0.00",
		"DECIMAL(4,2) DEFAULT '1.5'":              "1.50",
		"DECIMAL(4,2) DEFAULT 1.555":              doubt,
		"BINARY(2) DEFAULT 'a'":                   "a\x00",
		"SET('a','b') DEFAULT 'b,a'":              "3",
		"TIMESTAMP NULL DEFAULT NOW()":            "2020-01-02 03:04:05",
		"DATETIME DEFAULT NOW()":                  doubt,
		"TIMESTAMP DEFAULT '2020-01-01 00:00:00'": doubt,
		"CHAR(36) DEFAULT (UUID())":               doubt,
		"INT AUTO_INCREMENT KEY":                  doubt,
	} {
		if got := spell(rowvalue.Default(column(t, definition), now)); got != want {
			t.Errorf("%s gives %q, want %q", definition, got, want)
		}
	}
}

func TestKeysSortAsTheirValues(t *testing.T) {
	columns := []engine.Column{*column(t, "VARBINARY(9)"), *column(t, "BIGINT")}
	var keys [][]byte
	for _, text := range []string{"", "\x00", "a", "a\x00", "a\x00\x00", "a\x01", "b"} {
		for _, n := range []string{"-9223372036854775808", "-10", "-9", "0", "9", "10", "18446744073709551615"} {
			keys = append(keys, rowvalue.AppendKey(nil, columns, []int{0, 1},
				rowvalue.Row{rowvalue.Of(text), rowvalue.Of(n)}))
		}
	}
	distinct := slices.CompactFunc(slices.Clone(keys), bytes.Equal)
	if !slices.IsSortedFunc(keys, bytes.Compare) || len(distinct) != len(keys) {
		t.Errorf("the keys are %x", keys)
	}
}
