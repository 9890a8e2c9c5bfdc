package sink

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
)

// checkpointMap is the table map of createCheckpointTable.
var checkpointMap = []byte("\x00\x00\x00\x00\x00\x00" + "\x01\x00" + // No id; the bitmaps are exact.
	"\x0aafterimage\x00" + "\x0acheckpoint\x00" +
	"\x08" + "\x01\x03\x0f\x0f\x08\x03\x0f\xfc" + // The types.
	"\x07" + "\x00\x01" + "\x00\x01" + "\x60\x09" + "\x04" + // The bytes of each VARCHAR, and of a LONGTEXT's length.
	"\x00") // None may be NULL.

// roomForCheckpoint is more than its two events take.
const roomForCheckpoint = 8 << 10

// checkpointImages is an update by the id, of revision, epoch and position.
func checkpointImages(next checkpoint) []byte {
	const columns, before, after, noNulls, id = 8, 1 << 0, 1<<4 | 1<<5 | 1<<6, 0, 1
	position := next.position.Short()
	images := []byte{columns, before, after, noNulls, id, noNulls}
	images = binary.LittleEndian.AppendUint64(images, uint64(next.revision))
	images = binary.LittleEndian.AppendUint32(images, next.position.Epoch)
	return append(binary.LittleEndian.AppendUint16(images, uint16(len(position))), position...)
}

// fitsOneStatement reports whether all that is left to do is to send one, which has room for the checkpoint.
func (r *router) fitsOneStatement() bool {
	size := len(r.replay.maps) + len(r.replay.rows)
	return !r.onSQL && len(r.keyless.runs) == 0 && r.replay.stored.Empty() &&
		size > 0 && size+roomForCheckpoint < min(statementBytes, r.replay.capacity)
}

// sendWithCheckpoint commits in one round trip. No COMMIT can follow a BINLOG in one call, so the checkpoint goes as
// one more row of a statement that commits by itself.
func (r *replay) sendWithCheckpoint(ctx context.Context, next checkpoint) error {
	header := binlog.ParseHeader(r.rows[r.lastRows:])
	rowsType := rowimage.Update.EventLike(header.Type)
	header.Type = binlog.TableMapEvent
	table := r.number(binlog.Event{Header: header, Body: checkpointMap},
		change.TableName{Database: change.OwnDatabase, Table: "checkpoint"})
	header.Type = rowsType
	update := binlog.Event{Header: header, Body: binlog.AppendRowsBody(nil, rowsType, checkpointImages(next))}
	if err := r.append(ctx, update, table, r.flags, []*mappedTable{table}); err != nil {
		return err
	}
	// A row event compares only the key. So an overflow stops the call, unless the revision is the one before.
	r.condition = fmt.Sprintf("SET @afterimage_fenced = 9223372036854775807 + "+
		"(NOT (SELECT revision FROM afterimage.checkpoint WHERE id = 1) <=> %d); ", next.revision-1)
	defer func() { r.condition = "" }()
	return r.endStatement(ctx)
}
