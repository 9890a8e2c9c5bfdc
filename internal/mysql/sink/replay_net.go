package sink

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
	"github.com/afterimage-db/afterimage/internal/mysql/rowmerge"
)

func earlyRows(table *tableRows) *rowmerge.Changes { return table.early }

func lateRows(table *tableRows) *rowmerge.Changes { return table.late }

// sendNets sends one part of a plan's net effect. It uses nothing that another connection's replay does.
func (r *replay) sendNets(ctx context.Context, p *plan, part func(*tableRows) *rowmerge.Changes) error {
	var body []byte
	for _, table := range p.nets {
		mapped := r.number(table.event, table.name)
		maps, flags := []*mappedTable{mapped}, binlog.WithoutForeignKeys(table.flags)
		err := part(table).Events(min(netEventBytes, r.capacity/4), func(kind rowimage.Kind, images []byte) error {
			header := table.header
			header.Type = kind.EventLike(header.Type)
			body = binlog.AppendRowsBody(body[:0], header.Type, images)
			return r.append(ctx, binlog.Event{Header: header, Body: body}, mapped, flags, maps)
		})
		if err != nil {
			return err
		}
	}
	return r.endStatement(ctx)
}
