package mirror

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/api"
	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/dictionary"
)

// mostVersions bounds the history of a table that is made anew all the time.
const mostVersions = 200

// Tables implements api.Mirror.
func (m *mirror) Tables(ctx context.Context, name string) ([]api.Table, error) {
	s, _, release, err := m.use(ctx, name)
	if err != nil {
		return nil, err
	}
	defer release()
	tables := []api.Table{}
	if d := s.recorded.Get().Dictionary; d != nil {
		for table := range d.Known() {
			tables = append(tables, api.Table{TableName: table.Printable(), Dropped: !d.Describe(table, s.progress().Committed).Exists})
		}
	}
	slices.SortFunc(tables, func(a, b api.Table) int {
		return cmp.Or(strings.Compare(a.Database, b.Database), strings.Compare(a.Table, b.Table))
	})
	return tables, nil
}

// Versions implements api.Mirror.
func (m *mirror) Versions(ctx context.Context, name, table string) ([]api.Version, error) {
	s, _, release, err := m.use(ctx, name)
	if err != nil {
		return nil, err
	}
	defer release()
	d := cmp.Or(s.recorded.Get().Dictionary, dictionary.New())
	for known := range d.Known() {
		if known.String() != table {
			continue
		}
		var versions []api.Version
		for at := s.progress().Committed; len(versions) < mostVersions; {
			found := d.Describe(known, at)
			version := api.Version{Definition: s.definitionOf(known, at, found), Dropped: !found.Exists}
			if txn, err := s.queue.LastBy(found.Since); err == nil && txn.End() == found.Since {
				version.Time = txn.Time
			}
			if versions = append(versions, version); found.Since.Offset <= binlog.FirstEvent {
				break
			}
			at = found.Since.At(found.Since.Offset - 1)
		}
		for len(versions) > 1 && versions[len(versions)-1].Dropped { // That was before it was made.
			versions = versions[:len(versions)-1]
		}
		return versions, nil
	}
	return nil, api.Refuse(http.StatusNotFound, fmt.Errorf("%s has had no table %q, as far as its archive shows; write DB.TABLE", name, table))
}
