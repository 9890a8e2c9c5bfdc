package fold

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// reader asks a server what one database holds.
type reader struct {
	ctx      context.Context
	conn     *sql.Conn
	database string
}

func (r reader) tables() (map[Name]*table, error) {
	listed, err := r.query("SELECT table_name, table_type FROM information_schema.tables WHERE table_type <> 'VIEW' " +
		"AND table_schema = '" + r.database + "'")
	if err != nil {
		return nil, err
	}
	columns, err := r.query("SELECT table_name, column_name, data_type, character_set_name, generation_expression, " +
		"0 /*M!110800 + 1 */ " +
		"FROM information_schema.columns WHERE table_schema = '" + r.database + "' ORDER BY ordinal_position")
	if err != nil {
		return nil, err
	}
	keys, err := r.query("SELECT table_name, unique_constraint_schema, " +
		"referenced_table_name FROM information_schema.referential_constraints " +
		"WHERE CONCAT(update_rule, delete_rule) REGEXP 'CASCADE|SET' AND constraint_schema = '" + r.database + "'")
	if err != nil {
		return nil, err
	}
	tables := map[Name]*table{}
	for _, entry := range listed {
		name, kind := entry[0], entry[1].text
		t, from, ownPeriod := &table{sequence: kind == "SEQUENCE"}, quote(r.database)+"."+quote(name.text), false
		for _, c := range columns {
			if c[0] == name {
				t.columns = append(t.columns, column{
					name: c[1].text, dataType: c[2].text, charset: c[3].text, generated: c[4].text != "",
					optional: c[4].text != "" && c[5].text == "1",
				})
				ownPeriod = ownPeriod || c[4].text == "ROW START"
			}
		}
		for _, key := range keys {
			if key[0] == name {
				t.parents = append(t.parents, Name{key[1].text, key[2].text})
			}
		}
		if kind == "SYSTEM VERSIONED" {
			from += " FOR SYSTEM_TIME ALL"
			if !ownPeriod {
				t.columns = append(t.columns, column{name: "row_start"}, column{name: "row_end"})
			}
		}
		if t.rows, err = r.rows(from, t.columns); err != nil {
			return nil, err
		}
		tables[Name{r.database, name.text}] = t
	}
	return tables, nil
}

func (r reader) rows(from string, columns []column) ([]row, error) {
	selected := make([]string, len(columns))
	for i, c := range columns {
		selected[i] = c.expression()
	}
	rows, err := r.query("SELECT " + strings.Join(selected, ", ") + " FROM " + from)
	for i, c := range columns {
		bits := c.floatBits()
		for n := 0; n < len(rows) && bits > 0 && err == nil; n++ {
			if number, sign := &rows[n][i], rows[n][i+1].text; number.kind == exact {
				number.text, err = respellFloat(sign+strings.TrimPrefix(number.text, "-"), bits)
			}
			rows[n] = slices.Delete(rows[n], i+1, i+2)
		}
	}
	return rows, err
}

var shownAsHex = regexp.MustCompile(`binary|blob|^bit$|geom|point|linestring|polygon|vector`)

// expression selects a column's value as the trail is documented to spell it.
func (c column) expression() string {
	name := quote(c.name)
	hex := "CONCAT('0x', HEX(CAST(" + name + " AS BINARY)))"
	switch {
	case shownAsHex.MatchString(c.dataType):
		return hex
	case c.floatBits() > 0:
		// Arithmetic prints all the digits, unless a string is made of it. MariaDB
		// prints no sign for a zero, so that comes apart, from ATAN2.
		return fmt.Sprintf("%[1]s * 1e0, IF(ATAN2(%[1]s, -1) < 0, '-', '')", name)
	case c.charset == "" || c.charset == "utf8mb4":
		return "CONCAT(" + name + ")" // Or the driver would parse numbers, and lose their zeros.
	}
	// The server makes a question mark of what it cannot convert, where the trail has hex.
	text := "CONVERT(" + name + " USING utf8mb4)"
	return fmt.Sprintf("IF(LOCATE('?', CAST(%[1]s AS BINARY)) AND HEX(CONVERT(%[1]s USING %[2]s)) <> "+
		"HEX(CONCAT(%[3]s)), CONVERT(%[4]s USING utf8mb4), %[1]s)",
		text, c.charset, name, hex)
}

func (r reader) query(query string) (result []row, err error) {
	rows, err := r.conn.QueryContext(r.ctx, query)
	if err != nil {
		return nil, fmt.Errorf("%.300s: %w", query, err)
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, targets := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		cells := slices.Repeat(row{{kind: null}}, len(values))
		for i, value := range values {
			if value.Valid {
				cells[i] = cell{exact, value.String}
			}
		}
		result = append(result, cells)
	}
	return result, rows.Err()
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
