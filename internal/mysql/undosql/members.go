package undosql

import (
	"strconv"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// renumbered names the first ENUM or SET column in which a value of a row has come to mean another, since the SQL
// gives members by number.
func (t *table) renumbered(txn stream.Transaction, images ...rowvalue.Row) string {
	if t.now.Table == nil || !txn.End().Before(t.now.Since) {
		return ""
	}
	for _, i := range t.written {
		was := t.Columns[i]
		if was.Type != "enum" && was.Type != "set" {
			continue
		}
		place := t.now.Table.ColumnNamed(was.Name)
		for _, image := range images {
			if place >= 0 && image != nil && !meansTheSame(image[i].Data, was, t.now.Table.Columns[place]) {
				return was.Name
			}
		}
	}
	return ""
}

func meansTheSame(value string, was, now engine.Column) bool {
	number, err := strconv.ParseUint(value, 10, 64)
	if err != nil {
		return true // It is NULL.
	}
	for i, label := range was.Labels {
		held := number == uint64(i+1)
		if was.Type == "set" {
			held = number>>i&1 == 1
		}
		if held && (i >= len(now.Labels) || now.Labels[i] != label) {
			return false
		}
	}
	return now.Type == was.Type
}
