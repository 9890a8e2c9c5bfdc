package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// loadFile holds the data of a LOAD DATA statement, which precedes it in the log.
type loadFile struct {
	scratch.File
	size         int64
	hasBackslash bool
}

// loadFiles are those whose statements have yet to run.
type loadFiles struct {
	*target
	overrides *overrides
	byID      map[uint32]*loadFile
}

func (l *loadFiles) addBlock(e binlog.Event) error {
	id, data, err := e.FileBlock()
	if err != nil {
		return err
	}
	if e.Type != binlog.AppendBlockEvent {
		l.drop(id)
	}
	if e.Type == binlog.DeleteFileEvent {
		return nil
	}
	if l.byID[id] == nil {
		file, err := scratch.NewFile()
		if err != nil {
			return err
		}
		l.byID[id] = &loadFile{File: file}
	}
	l.byID[id].size += int64(len(data))
	l.byID[id].hasBackslash = l.byID[id].hasBackslash || bytes.ContainsRune(data, '\\')
	_, err = l.byID[id].Write(data)
	return err
}

// offer rewrites LOAD DATA to take its file from us. Call release once it has run.
func (l *loadFiles) offer(ctx context.Context, q *binlog.Query) (text string, release func() error, err error) {
	file := l.byID[q.Load.FileID]
	if file == nil {
		return "", nil, errors.New("the file that it loads is not in the log")
	}
	if file.hasBackslash && q.Dialect.Has(sqltext.ModeNoBackslashEscapes) &&
		strings.Contains(q.Text, `ESCAPED BY '\\'`) {
		return "", nil,
			errors.New("under NO_BACKSLASH_ESCAPES, the log does not say whether the backslashes in its file " +
				"were escapes; copy the rows that it loaded by hand")
	}
	var allowed bool
	if err := l.conn.Scan(ctx, "SELECT @@global.local_infile", &allowed); err != nil {
		return "", nil, err
	}
	if !allowed {
		if err := l.overrides.set(ctx, overrideLocalInfile, "", "SET GLOBAL local_infile = ON"); err != nil {
			return "", nil, errors.Join(fmt.Errorf("it needs local_infile = ON on the standby: %w", err),
				l.overrides.undo(ctx))
		}
	}
	clause, withdraw := dbconn.OfferFile(file, file.size)
	release = func() error {
		withdraw()
		l.drop(q.Load.FileID)
		if allowed {
			return nil
		}
		return l.overrides.undo(ctx)
	}
	onDuplicate := ""
	if q.Load.Replace {
		onDuplicate = " REPLACE"
	} else if q.Load.Ignore {
		onDuplicate = " IGNORE"
	}
	text = q.Text[:q.Load.From] + " " + clause + onDuplicate + " INTO" + q.Text[q.Load.To:]
	return sqltext.HexSeparators(text, q.Dialect), release, nil
}

func (l *loadFiles) drop(id uint32) {
	if file := l.byID[id]; file != nil {
		_ = file.Close() // It has no name, so this deletes it.
		delete(l.byID, id)
	}
}

func (l *loadFiles) discard() {
	for id := range l.byID {
		l.drop(id)
	}
}
