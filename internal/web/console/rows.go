package console

import (
	"bytes"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

const (
	mostRows = 200
	// longestCell is for a value among many rows, and longestValue for one of a row that is shown alone.
	longestCell, longestValue = 80, 2000
)

// pastRows takes rows as JSON lines, and keeps what a page shows of them.
type pastRows struct {
	asof.Heading
	Rows []pastRow
	// More says that there are more than those.
	More bool
	line []byte
}

type pastRow struct {
	Cells []cell
	// Keys name the row. There are none if it has no primary key, or a masked one.
	Keys []string
}

// cell is the start of a value.
type cell struct {
	change.Field
	Masked bool
	// Size is that of the whole value.
	Size int64
}

// Cut reports whether the value goes on.
func (c cell) Cut() bool { return int64(len(c.Value)) < c.Size }

// Brief is the cell for a list of rows.
func (c cell) Brief() cell { return c.within(longestCell) }

func (c cell) within(longest int) cell {
	if len(c.Value) > longest { // A copy lets go of the rest.
		c.Value = strings.Clone(strings.ToValidUTF8(c.Value[:longest], ""))
	}
	return c
}

func (p *pastRows) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		p.line = append(p.line, part...)
		if part[len(part)-1] != '\n' {
			break
		}
		var row change.Row
		if err := row.UnmarshalJSON(p.line); err != nil {
			return 0, err
		}
		p.line = p.line[:0]
		p.add(row)
	}
	return len(data), nil
}

func (p *pastRows) add(row change.Row) {
	p.More = len(p.Rows) == mostRows
	if p.More {
		return
	}
	added := pastRow{Keys: keysOf(p.Key, p.Masked, row)}
	for _, field := range row {
		whole := cell{field, slices.Contains(p.Masked, field.Name), int64(len(field.Value))}
		added.Cells = append(added.Cells, whole.within(longestValue))
	}
	p.Rows = append(p.Rows, added)
}

// Linked reports whether the rows can be named, and so have links.
func (p *pastRows) Linked() bool { return len(p.Rows) > 0 && len(p.Rows[0].Keys) > 0 }
