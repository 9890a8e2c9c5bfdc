package rowsql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// placement says which changes of a table without a key decide where its rows lie. Those must keep their order, since
// a later statement with a LIMIT takes the rows as they lie.
type placement struct {
	// partitioning are the columns that choose a row's partition. A row that moves goes to the end of its new one.
	partitioning []int
	// reusesGaps says that an insert goes where the last delete was. resizes says that updates open and fill gaps too.
	reusesGaps, resizes bool
}

func (w *Writer) readPlacement(ctx context.Context, t *table) (p placement, err error) {
	p.partitioning, p.reusesGaps = t.partitioningColumns(), !t.innoDB
	if t.innoDB {
		return p, nil
	}
	format, err := w.Catalog(ctx, fmt.Sprintf("SELECT row_format FROM information_schema.tables "+
		"WHERE table_schema = %s AND table_name = %s", dbconn.Quote(t.name.Database), dbconn.Quote(t.name.Table)))
	p.resizes = len(format) == 0 || format[0][0] != "Fixed"
	return p, err
}

// namesAfter returns all that may be a name in the rest of a statement.
func namesAfter(p sqltext.Parser) []string {
	var names []string
	for p.Kind != sqltext.End {
		if name, ok := p.Name(); ok {
			names = append(names, name)
		} else {
			p.Next()
		}
	}
	return names
}

// partitioningColumns returns all columns if it cannot tell.
func (t *table) partitioningColumns() (columns []int) {
	if t.partitionedBy == nil {
		return nil
	}
	for i, c := range t.columns {
		if !slices.ContainsFunc(t.partitionedBy, func(name string) bool { return strings.EqualFold(name, c.Name) }) {
			continue
		}
		if c.Generated {
			return t.written
		}
		columns = append(columns, i)
	}
	if len(columns) == 0 {
		return t.written
	}
	return columns
}

// dependsOn takes a delete, or an update whose second image is completed.
func (p placement) dependsOn(before, after rowimage.Image) bool {
	if after.Values == nil {
		return p.reusesGaps
	}
	changes := func(i int) bool { return before.Values[i] != after.Values[i] }
	return p.resizes || slices.ContainsFunc(p.partitioning, changes)
}
