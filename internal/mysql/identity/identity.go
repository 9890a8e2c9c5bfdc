// Package identity knows a MariaDB server again after its host name, port, data folder or server id
// has changed. Such a server has no id in its data, so it is known by its binary log.
//
// A copy of a server has the log up to the moment of the copy. So only what the archive got
// last from a server counts for it.
package identity

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// eventsPerProbe is how many events are compared from each position on.
const eventsPerProbe = 32

var (
	listedGTID = regexp.MustCompile(`\d+-\d+-\d+`)
	listedXid  = regexp.MustCompile(`xid=(\d+)`)
)

// Look lists a server's events from each of some positions on. What it refuses to list is left out.
func Look(ctx context.Context, conn *dbconn.Conn, probes []stream.Position) (seen engine.LogListing, err error) {
	// A torn transaction, or an offset of another log, ends a listing with an error.
	list := func(query string) [][]string {
		rows, failure := conn.Rows(ctx, query)
		if failure != nil && dbconn.Code(failure) == 0 {
			err = failure
		}
		return rows
	}
	for _, row := range list("SELECT source_id FROM " + change.OwnDatabase + ".checkpoint") {
		seen.Follows = row[0]
	}
	if !conn.Dialect.MariaDB { // It has an id in its data.
		return seen, err
	}
	for _, row := range list("SHOW BINARY LOGS") {
		if end, err := stream.ParsePosition(row[0] + ":" + row[1]); err == nil {
			seen.Files = append(seen.Files, engine.LogFile{End: end})
		}
	}
	for _, at := range probes {
		if _, has := seen.File(at); !has {
			continue
		}
		at.Epoch = 0
		query := fmt.Sprintf("SHOW BINLOG EVENTS IN %s FROM %d LIMIT %d", dbconn.Quote(at.FileName()), at.Offset,
			eventsPerProbe)
		for _, row := range list(query) {
			if mark, marks := listedMark(at, row); marks {
				seen.Marks = append(seen.Marks, mark)
			}
		}
	}
	return seen, err
}

// listedMark reads a row of SHOW BINLOG EVENTS. A number that does not read matches nothing.
func listedMark(file stream.Position, row []string) (engine.LogMark, bool) {
	offset, _ := strconv.ParseInt(row[1], 10, 64)
	serverID, _ := strconv.ParseUint(row[3], 10, 32)
	mark, info := engine.LogMark{At: file.At(offset), ServerID: uint32(serverID)}, row[5]
	switch row[2] {
	case "Gtid":
		mark.GTID = listedGTID.FindString(info)
	case "Gtid_list":
		mark.List = sortedList(listedGTID.FindAllString(info, -1))
	case "Xid":
		if match := listedXid.FindStringSubmatch(info); match != nil {
			mark.Xid, _ = strconv.ParseUint(match[1], 10, 64)
		}
	default:
		return mark, false
	}
	return mark, true
}

func sortedList(gtids []string) string { return strings.Join(slices.Sorted(slices.Values(gtids)), ",") }

// ReadExcerpt takes the marks of an archived file from a position on. There is none of a file that is still empty,
// or of a server that has an id in its data.
func ReadExcerpt(file io.ReaderAt, size int64, at stream.Position) (*engine.Excerpt, error) {
	at.Epoch = 0
	reader := binlog.NewReader(file, size)
	format, err := reader.Format()
	if errors.Is(err, binlog.ErrIncomplete) {
		return nil, nil
	}
	if err != nil || !format.MariaDB {
		return nil, err
	}
	excerpt := &engine.Excerpt{From: at, Opened: format.Opened}
	// The server may list an event that the archive lacks, as where it begins to encrypt.
	for range eventsPerProbe - 1 {
		e, err := reader.Event(at.Offset)
		if errors.Is(err, binlog.ErrIncomplete) {
			break
		}
		if err == nil {
			err = addMark(excerpt, e, at)
		}
		if err != nil {
			return nil, err
		}
		at.Offset += int64(e.Size)
	}
	return excerpt, nil
}

func addMark(excerpt *engine.Excerpt, e binlog.Event, at stream.Position) (err error) {
	mark := engine.LogMark{At: at, ServerID: e.ServerID}
	switch e.Type {
	case binlog.MariaGTIDEvent:
		var gtid binlog.GTID
		gtid, err = e.GTID()
		mark.GTID = gtid.ID
	case binlog.GTIDListEvent:
		var gtids []string
		gtids, err = e.GTIDList()
		mark.List = sortedList(gtids)
	case binlog.XidEvent:
		mark.Xid, err = e.Xid()
	default:
		return nil
	}
	excerpt.Marks = append(excerpt.Marks, mark)
	return err
}
