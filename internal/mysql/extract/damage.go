package extract

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

const errDiscarded = 1814

// damages are the errors for a table that the server itself cannot open or read.
var damages = []uint16{
	13, 29, 1016, 1017, 1033, 1812, errDiscarded, 1932, // a file
	126, 127, 130, 144, 145, 1030, 1034, 1035, 1194, 1195, 1296, 1712, 1877, // its contents
	1128, 1168, 1286, 1432, 1433, 1524, 3185, 4161, // something else that it needs
}

func isDamage(err error) bool { return slices.Contains(damages, dbconn.Code(err)) }

// giveUp marks a table as Unreadable, if err says that it is.
func (l *cataloger) giveUp(t *Table, err error) bool {
	refusal, _ := errors.AsType[*dbconn.ServerError](err)
	// A table that is listed and has been missed before is lost to its engine, and not just dropped.
	lost := dbconn.Code(err) == dbconn.ErrNoSuchTable && slices.Contains(l.First, t.Name)
	if !l.Damaged || !isDamage(err) && !lost {
		return false
	}
	t.NoRows, t.Unreadable = true, strings.ToValidUTF8(refusal.Error(), "\uFFFD")
	t.Discarded = refusal.Code == errDiscarded && !strings.Contains(string(t.Create), "PARTITION BY ")
	return true
}

// probe tries to read one row of each of some tables, and reports whether it has given any up.
func (l *cataloger) probe(ctx context.Context, wanted func(*Table) bool) (found bool, err error) {
	for i := range l.catalog.Tables {
		t := &l.catalog.Tables[i]
		if t.NoRows || t.Copied || !wanted(t) {
			continue
		}
		_, err := l.admin.Rows(ctx, "SELECT 1 FROM "+quoted(t.Name)+" LIMIT 1")
		if l.giveUp(t, err) {
			found = true
		} else if err != nil {
			return false, explain(err, t.Name)
		}
	}
	return found, nil
}

// probeOthers spares an attempt for each further damaged table, once one has cost an attempt.
func (l *cataloger) probeOthers(ctx context.Context) error {
	costly := func(t Table) bool { return t.Unreadable != "" && slices.Contains(l.First, t.Name) }
	if !slices.ContainsFunc(l.catalog.Tables, costly) {
		return nil
	}
	_, err := l.probe(ctx, func(*Table) bool { return true })
	return err
}

// Hollow reports whether the table's engine holds no rows of its own.
func (t Table) Hollow() bool { return slices.Contains(hollowEngines, t.Engine) }

// Loss says what a copy of an Unreadable table lacks, and why.
func (t Table) Loss() string {
	what := "the rows"
	switch {
	case t.Hollow():
		what = "the true definition"
	case t.Guessed:
		what = "the rows and the true definition"
	}
	return fmt.Sprintf("%s of %s, which the source cannot read (%s)", what, t.Name, t.Unreadable)
}

// UnknownColumns is all that a Guessed table has, if nothing better will do.
const UnknownColumns = "`afterimage_unknown_columns` int PRIMARY KEY"

// guess makes up a definition for a table that the server will not print, so that later statements find a table.
func (l *cataloger) guess(ctx context.Context, t *Table) error {
	of := " WHERE table_schema = " + dbconn.Literal(t.Name.Database) + " AND table_name = " +
		dbconn.Literal(t.Name.Table)
	elements, err := l.guessColumns(ctx, of)
	if err != nil {
		return err
	}
	keys, err := l.guessKeys(ctx, of, elements)
	if len(elements) == 0 {
		elements, keys = []string{UnknownColumns}, nil
	}
	engine := "InnoDB"
	switch t.Engine {
	case "MYISAM", "ARIA", "ARCHIVE", "CSV":
		engine = t.Engine
	case "MRG_MYISAM": // It is to fail as the source's does, and not to seem empty.
		engine = t.Engine + " UNION=(`afterimage_unknown_members`)"
	}
	t.Guessed, t.Discarded, t.History, t.Sequence = true, false, false, false
	t.Create = fmt.Appendf(nil, "CREATE TABLE %s (\n  %s\n) ENGINE=%s", sqltext.QuoteName(t.Name.Table),
		strings.Join(append(elements, keys...), ",\n  "), engine)
	return err
}

func (l *cataloger) guessColumns(ctx context.Context, of string) (columns []string, err error) {
	const name, kind, collation, nullable, hasDefault, value, extra = 0, 1, 2, 3, 4, 5, 6
	rows, err := l.admin.Rows(ctx, "SELECT column_name, column_type, collation_name, is_nullable, "+
		"column_default IS NOT NULL, column_default, LOWER(extra) FROM information_schema.columns"+of+
		" ORDER BY ordinal_position")
	for _, row := range rows {
		column := sqltext.QuoteName(row[name]) + " " + row[kind] + option("COLLATE", row[collation])
		if row[nullable] == "NO" {
			column += " NOT"
		}
		column += " NULL"
		isSQL := l.admin.Dialect.MariaDB || strings.HasPrefix(row[kind], "bit") ||
			strings.HasPrefix(row[value], "CURRENT_TIMESTAMP")
		switch {
		case row[hasDefault] != "1":
		case isSQL:
			column += " DEFAULT " + row[value]
		case !strings.Contains(row[extra], "default_generated") && !strings.Contains(row[kind], "binary"):
			column += " DEFAULT " + dbconn.Quote(row[value])
		}
		if _, clock, found := strings.Cut(row[extra], "on update "); found {
			column += " ON UPDATE " + strings.TrimSuffix(strings.Fields(clock)[0], ",")
		}
		if strings.Contains(row[extra], "auto_increment") {
			column += " AUTO_INCREMENT"
		}
		columns = append(columns, column)
	}
	return columns, err
}

// guessKeys does not ask for an index's type, for which the server would open the table.
func (l *cataloger) guessKeys(ctx context.Context, of string, columns []string) (keys []string, err error) {
	const index, repeats, column, prefix = 0, 1, 2, 3
	rows, err := l.admin.Rows(ctx, "SELECT index_name, non_unique, column_name, sub_part "+
		"FROM information_schema.statistics"+of+" AND column_name IS NOT NULL ORDER BY index_name, seq_in_index")
	for i, row := range rows {
		part := sqltext.QuoteName(row[column])
		wholeText := row[prefix] == "" && slices.ContainsFunc(columns, func(definition string) bool {
			kind, found := strings.CutPrefix(definition, part+" ")
			return found && strings.HasSuffix(strings.Fields(kind)[0], "text")
		})
		if row[prefix] != "" {
			part += "(" + row[prefix] + ")"
		}
		head := "KEY " + sqltext.QuoteName(row[index])
		switch {
		case i > 0 && rows[i-1][index] == row[index]:
			keys[len(keys)-1] = strings.TrimSuffix(keys[len(keys)-1], ")") + "," + part + ")"
			continue
		case row[index] == "PRIMARY":
			head = "PRIMARY KEY"
		case wholeText && row[repeats] != "0":
			head = "FULLTEXT " + head
		case row[repeats] == "0":
			head = "UNIQUE " + head
		}
		keys = append(keys, head+" ("+part+")")
	}
	return keys, err
}

// recoverObject does without SHOW CREATE, where the server cannot print a view or a routine that it lists.
func (l *cataloger) recoverObject(ctx context.Context, o *Object, refusal error) error {
	code := dbconn.Code(refusal)
	if !l.Damaged || code == 0 || dbconn.Transient(refusal) || dbconn.Denied(refusal) {
		return refusal
	}
	if o.Kind == "VIEW" {
		if err := l.composeView(ctx, o); err != nil || o.Create != nil {
			return err
		}
	}
	o.Create = o.StandIn(l.admin.Dialect)
	if o.Create == nil || slices.Contains(changedMeanwhile, code) {
		return refusal
	}
	o.Charset, o.Collation, o.Broken, o.Unreadable = "utf8mb4", "utf8mb4_general_ci", true, refusal.Error()
	return nil
}

func (l *cataloger) composeView(ctx context.Context, o *Object) error {
	const query, algorithm, definer, security, check = 0, 1, 2, 3, 4
	algorithms := "'UNDEFINED'"
	if l.admin.Dialect.MariaDB {
		algorithms = "algorithm"
	}
	rows, err := l.admin.Rows(ctx, "SELECT view_definition, "+algorithms+", definer, security_type, check_option "+
		"FROM information_schema.views WHERE table_schema = "+dbconn.Literal(o.Name.Database)+" AND table_name = "+
		dbconn.Literal(o.Name.Table))
	if err != nil || len(rows) != 1 || rows[0][query] == "" {
		return err
	}
	row := rows[0]
	at := strings.LastIndexByte(row[definer], '@')
	owner := Account{User: row[definer][:max(at, 0)], Host: row[definer][at+1:]}
	owner.Role = owner.Host == "" && l.admin.Dialect.MariaDB
	o.Create = fmt.Appendf(nil, "CREATE ALGORITHM=%s DEFINER=%s SQL SECURITY %s VIEW %s AS %s", row[algorithm],
		owner.Quoted(), row[security], quoted(o.Name), row[query])
	if row[check] != "NONE" {
		o.Create = append(o.Create, " WITH "+row[check]+" CHECK OPTION"...)
	}
	o.Broken, o.Charset, o.Collation = true, "utf8mb4", "utf8mb4_general_ci"
	return nil
}

// StandIn defines an object of the same name that fails when it is used. It is nil for a kind that has none.
func (o Object) StandIn(d sqltext.Dialect) []byte {
	const fail = "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'afterimage could not copy this broken definition'"
	head := "CREATE " + o.Kind + " " + quoted(o.Name)
	switch o.Kind {
	case "VIEW":
		return []byte(head + " AS select 1 AS `lost` from `afterimage_unknown_definition`")
	case "PROCEDURE":
		return []byte(head + "() " + fail)
	case "FUNCTION":
		return []byte(head + "() RETURNS INT DETERMINISTIC BEGIN " + fail + "; RETURN 0; END")
	case "TRIGGER":
		if p := sqltext.NewParser(string(o.Create), o.Dialect(d)); p.SkipTo("BEFORE", "AFTER") {
			return fmt.Appendf(nil, "%s %s %s ON %s FOR EACH ROW %s", head, p.Text, p.Peek().Text,
				dbconn.Qualified(o.Name.Database, o.On), fail)
		}
	}
	return nil
}

// Dialect is that of the object's text, on a server.
func (o Object) Dialect(server sqltext.Dialect) sqltext.Dialect {
	server.Charset = o.Charset
	if strings.Contains(o.SQLMode, "ANSI_QUOTES") {
		server.SQLMode = sqltext.ModeANSIQuotes
	}
	return server
}
