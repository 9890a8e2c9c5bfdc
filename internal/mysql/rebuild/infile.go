package rebuild

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/borrow"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// tupleFormat has LOAD DATA read the lines of a piece as they are.
const tupleFormat = `CHARACTER SET binary FIELDS TERMINATED BY ',' ENCLOSED BY '\'' ` +
	`LINES STARTING BY '(' TERMINATED BY ')\n'`

var (
	// plainTypes are those whose values mean the same as a field of a file and as a literal.
	plainTypes = []string{
		"tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "float", "double",
		"date", "time", "datetime", "timestamp", "char", "varchar", "binary", "varbinary",
		"tinytext", "text", "mediumtext", "longtext", "tinyblob", "blob", "mediumblob", "longblob",
	}
	// numberedTypes would take a number's digits for a label, for bytes or for a year of this century.
	numberedTypes = []string{"enum", "set", "bit", "year"}
)

// WithLoadData calls load with local_infile on, where that pays and the account may set it. MySQL 8 takes half as
// long for LOAD DATA as for the same rows in an INSERT. MariaDB takes as long.
func (t *Target) WithLoadData(ctx context.Context, load func(allowed bool) error) error {
	if !t.Dialect.MySQLSince(80000) {
		return load(false)
	}
	loan := borrow.Loan{Conn: t.Conn}
	err := loan.Set(ctx, borrow.Setting{Name: "local_infile", Value: "1"})
	if dbconn.Transient(err) {
		return err
	}
	if err := load(err == nil); err != nil {
		_ = loan.Return(ctx) // The next attempt returns it otherwise.
		return err
	}
	return loan.Return(ctx)
}

// LoadData is Insert for a table that can roll back, inside a transaction. LOAD DATA LOCAL makes a warning of each
// error, so after any warning the rows go through Insert, which judges them.
func (t *Target) LoadData(ctx context.Context, table *extract.Table, lines []byte) error {
	targets, fits := fieldTargets(table.Columns[:table.Written])
	if !fits || len(lines) == 0 || t.stageFor(table) != nil || bytes.Contains(lines, []byte(negativeZero)) {
		return t.Insert(ctx, table, lines)
	}
	if err := t.Exec(ctx, "SAVEPOINT before_piece"); err != nil {
		return err
	}
	file, withdraw := dbconn.OfferFile(bytes.NewReader(lines), int64(len(lines)))
	defer withdraw()
	added, err := t.Update(ctx,
		fmt.Sprintf("LOAD DATA %s INTO TABLE %s %s %s", file, Quoted(table.Name), tupleFormat, targets))
	var doubtful bool
	if err == nil { // Beside a SET clause, some releases take an AUTO_INCREMENT of 0 as a wish for the next number.
		err = t.Scan(ctx, "SELECT @@warning_count > 0 OR LAST_INSERT_ID() > 0", &doubtful)
	}
	switch {
	case dbconn.Transient(err):
		return private(err)
	case err == nil && !doubtful && added == int64(bytes.Count(lines, []byte("\n"))):
		return nil
	}
	for _, undo := range []string{"ROLLBACK TO SAVEPOINT before_piece", "DO LAST_INSERT_ID(0)"} {
		if err := t.Exec(ctx, undo); err != nil {
			return err
		}
	}
	return t.Insert(ctx, table, lines)
}

// fieldTargets returns the end of a LOAD DATA statement, or false if some column needs an expression.
func fieldTargets(columns []extract.Column) (clause string, fits bool) {
	targets := columnNames(columns)
	var assignments []string
	for i, c := range columns {
		if slices.Contains(numberedTypes, c.Type) {
			targets[i] = fmt.Sprint("@field", i)
			assignments = append(assignments,
				fmt.Sprintf("%s = CAST(%s AS UNSIGNED)", sqltext.QuoteName(c.Name), targets[i]))
		} else if !slices.Contains(plainTypes, c.Type) {
			return "", false
		}
	}
	clause = "(" + strings.Join(targets, ", ") + ")"
	if assignments != nil {
		clause += " SET " + strings.Join(assignments, ", ")
	}
	return clause, len(columns) > 0
}
