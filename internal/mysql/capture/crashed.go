package capture

import (
	"errors"
	"io"
	"slices"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// CutByCrash reports whether an archived file with no closing event is all that the
// server wrote to it, and not a copy that was interrupted or taken too early.
func CutByCrash(file io.ReaderAt, size, committed int64, next File) bool {
	format, err := next.Format()
	if err != nil || !format.AfterStart {
		return false
	}
	if !format.MariaDB {
		// Recovery cuts a file to a whole transaction, and clears its in-use bit.
		inUse, err := binlog.InUse(file)
		return err == nil && !inUse && committed == size
	}
	following, err := next.Open()
	if err != nil {
		return false
	}
	defer following.Close()
	end, err := next.End()
	if err != nil {
		return false
	}
	// The next file lists the last GTIDs so far, and each must be one that this file knows of.
	missing, found := gtidList(binlog.NewReader(following, end.Offset))
	err = binlog.NewReader(file, committed).Walk(binlog.FirstEvent, committed, func(e binlog.Event) (err error) {
		var known []string
		if e.Type == binlog.GTIDListEvent {
			known, err = e.GTIDList()
		} else if e.Type.IsGTID() {
			var gtid binlog.GTID
			gtid, err = e.GTID()
			known = []string{gtid.ID}
		}
		missing = slices.DeleteFunc(missing, func(id string) bool { return slices.Contains(known, id) })
		return err
	})
	return found && err == nil && len(missing) == 0
}

// gtidList reads the event that follows the format description.
func gtidList(reader *binlog.Reader) (ids []string, found bool) {
	first, firstErr := reader.Event(binlog.FirstEvent)
	second, err := reader.Event(binlog.FirstEvent + int64(first.Size))
	if errors.Join(firstErr, err) != nil || second.Type != binlog.GTIDListEvent {
		return nil, false
	}
	ids, err = second.GTIDList()
	return ids, err == nil
}
