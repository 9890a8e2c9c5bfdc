package recovery

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// mostNamed bounds the tables in a refusal.
const mostNamed = 10

// admitGrantee holds masks against an operator, since a restore copies true values. It puts their restore on the
// record before any row is sent, as it may never end.
func (r *restore) admitGrantee(ctx context.Context) error {
	caller, gate := access.Of(ctx), r.source.Gate
	if !caller.NeedsGrant() {
		return nil
	}
	masked, err := r.maskedTables(ctx)
	if err != nil {
		return err
	}
	if len(masked) > mostNamed {
		masked = append(masked[:mostNamed], fmt.Sprint(len(masked)-mostNamed, " more"))
	}
	if len(masked) > 0 {
		gate.NoteRefusal(caller, "restore masked columns of "+r.source.Name)
		return refusal.Forbidden.Errorf("a rule masks columns of %s, and a restore would copy their values; "+
			"an admin can run it, or name only other tables with --table", english.WordSeries(masked, "and"))
	}
	what := "all tables"
	if len(r.Tables) > 0 {
		what = strings.Join(r.Tables, ", ")
	}
	return gate.Log.Add(caller, r.source.Name, fmt.Sprintf("began to restore %s into %s", what, r.target))
}

// maskedTables returns those of the restore that have, or have had, a masked column.
func (r *restore) maskedTables(ctx context.Context) (masked []string, err error) {
	masker, err := r.pipeline.Recorder.ArchiveMasker(ctx).Current()
	if err != nil || !masker.Masks() {
		return nil, err
	}
	tables, err := r.knownColumns(ctx)
	if err != nil {
		return nil, err
	}
	kept := r.scope.IgnoringCase()
	for table, columns := range tables {
		if kept.Keeps(table) && hidesAny(masker, table, columns) {
			masked = append(masked, table.Printable().String())
		}
	}
	slices.Sort(masked)
	return masked, nil
}

// hidesAny asks what would become of a row. Of a table whose columns are not known, any may be masked.
func hidesAny(masker *rules.Masker, table change.TableName, columns []string) bool {
	row := change.Record{Op: change.Insert, Database: table.Database, Table: table.Table}
	if len(columns) == 0 {
		row.Unresolved, columns = true, []string{"@1"}
	}
	for _, column := range columns {
		row.After = append(row.After, change.Field{Name: column})
	}
	return masker.Mask(&row) || masker.Reaches(table)
}

// knownColumns has the snapshot's tables, and those that the log has shown.
func (r *restore) knownColumns(ctx context.Context) (map[change.TableName][]string, error) {
	encoded, _, err := r.source.Snapshots.CatalogBy(r.from.Position)
	if err != nil {
		return nil, err
	}
	var catalog struct {
		Tables []struct {
			Name    change.TableName
			Columns []struct{ Name string }
		}
	}
	if err := json.Unmarshal(encoded, &catalog); err != nil {
		return nil, fmt.Errorf("the tables of the snapshot %s: %w", r.from.ID, err)
	}
	reader, err := r.source.Read(ctx)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	tables := reader.Dictionary(r.until).Known()
	for _, table := range catalog.Tables {
		for _, column := range table.Columns {
			tables[table.Name] = append(tables[table.Name], column.Name)
		}
	}
	return tables, nil
}

// erasedRows words those that the restore brings back, as it is a true copy.
func (r *restore) erasedRows() (rows []string) {
	for _, e := range r.source.Erasures().In(r.scope.IgnoringCase().Keeps, r.until) {
		text := fmt.Sprintf("this brings back the row of %s that was erased on %s (erasure %d)", e.Table.Printable(),
			trail.Minute(e.Time), e.Number)
		if e.Until.Before(r.until) {
			text += ", unless the source has deleted it since"
		}
		rows = append(rows, text+"; delete it from the restored server")
	}
	return rows
}
