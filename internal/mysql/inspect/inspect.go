// Package inspect reads change records straight from log files, with no mirror and no server.
//
// Invariant: a transaction is shown only if the files hold all of it, and each fault names its file.
package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
)

// Inspector reads files as one log, so that DDL and prepared XA transactions carry
// over from each file to the next.
type Inspector struct {
	Filter trail.Filter
	Emit   func(change.Record) error
	// Warn is told of what is odd, but no fault.
	Warn func(message string)

	files   []*logFile
	scanner binlog.Scanner
	decoder *decode.Decoder
	emitted int
	repeats repeats
	times   trail.ClockCheck
	// names are those that the records had, for a hint if none of them matches.
	names *trail.Names
}

var errEnough = errors.New("the limit has been reached")

// gtidIndex names the file that MariaDB from 11.4 on keeps beside each log, which binlog.0* also matches.
var gtidIndex = regexp.MustCompile(`\.\d+\.idx$`)

// outputError tells a failure of Emit from a fault in a file.
type outputError struct{ error }

// Read emits the matching records of the files, in the order given. A faulty file
// yields all that precedes the fault, and the others are still read.
func (in *Inspector) Read(paths []string) error {
	tables := dictionary.New()
	in.decoder, in.names = decode.New(in, tables), trail.NewNames()
	in.Filter = in.Filter.WithTypes(func(r change.Record, column string) (string, change.Collation) {
		return tables.ColumnType(change.TableName{Database: r.Database, Table: r.Table}, column, in.scanner.Committed)
	})
	defer func() {
		for _, file := range in.files {
			file.close()
		}
	}()
	var faults []error
	for _, path := range paths {
		if gtidIndex.MatchString(path) && len(paths) > 1 {
			continue
		}
		err := in.readFile(path)
		if output, failed := errors.AsType[outputError](err); failed {
			return output.error
		}
		if errors.Is(err, errEnough) {
			break
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", path, err))
		}
		in.closeUnneeded()
	}
	for _, prepared := range in.scanner.Prepared {
		in.Warn(fmt.Sprintf("the XA transaction prepared at %s is not committed within these files, so it is not shown",
			in.place(prepared.Begin)))
	}
	if in.emitted == 0 {
		for _, hint := range in.names.Hints(in.Filter, time.Now()) {
			in.Warn(hint)
		}
	}
	return errors.Join(faults...)
}

func (in *Inspector) readFile(path string) error {
	file, err := openLog(path)
	if err != nil {
		return err
	}
	in.files = append(in.files, file)
	// Files are numbered as they come, since their names may be anything.
	in.scanner.Seek(binlog.NewReader(file.content, file.size), stream.Position{Epoch: 1, File: uint32(len(in.files))})
	if in.Filter.GoesByLoggedTime() {
		in.Filter = in.Filter.Doubting(in.surveyTimes(file))
	}
	for {
		txn, err := in.scanner.Next()
		if err != nil {
			return in.explainEnd(file, err)
		}
		if err := in.decoder.ApplyDDL(txn); err != nil {
			return err
		}
		position := in.place(txn.Begin)
		if _, err := in.decoder.Decode(txn, func(record change.Record) error {
			record.Position, record.Epoch = position, 0
			return in.emit(record, placeOf(txn.Begin))
		}); err != nil {
			return err
		}
	}
}

func (in *Inspector) emit(record change.Record, at trail.Place) error {
	if !in.Filter.MatchesAt(record, at) {
		if in.emitted == 0 {
			in.names.AddRecord(record)
		}
		return nil
	}
	record.SQL = in.repeats.shorten(record.SQL)
	if err := in.Emit(record); err != nil {
		return outputError{err}
	}
	in.emitted++
	if in.Filter.Reached(in.emitted) {
		return errEnough
	}
	return nil
}

// explainEnd says what it means that the scanner can go no further.
func (in *Inspector) explainEnd(file *logFile, err error) error {
	offset := in.scanner.Committed.Offset
	if errors.Is(err, binlog.ErrIncomplete) && file.inUse() {
		err = cmp.Or(file.reader.CheckCut(max(offset, binlog.FirstEvent)), err)
	}
	switch {
	case errors.Is(err, binlog.ErrEncrypted):
		return fmt.Errorf("%w; fetch it in the clear with mysqlbinlog --read-from-remote-server --raw", err)
	case !errors.Is(err, binlog.ErrIncomplete):
		return fmt.Errorf("%w; nothing after that can be read, so try another copy of the file", err)
	case file.cutShort != nil:
		return fmt.Errorf("at offset %d: its compression is damaged (%w); try another copy of the file", file.size,
			file.cutShort)
	case file.size < binlog.FirstEvent || offset == 0 && !file.inUse():
		return fmt.Errorf("at offset 0: this is not a binary log: it has only %d bytes", file.size)
	case in.scanner.Unfinished() && file.inUse():
		in.Warn(fmt.Sprintf("%s is still being written, or its server crashed: "+
			"the transaction at offset %d is not whole, and is not shown",
			file.name, offset))
	case in.scanner.Unfinished():
		return fmt.Errorf("at offset %d: the file is cut short or damaged: it ends at %d, "+
			"inside the transaction that begins there; "+
			"try another copy of the file", offset, file.size)
	}
	return nil
}

// Walk reads a span for the decoder.
func (in *Inspector) Walk(span stream.Span, visit func(binlog.Event) error) error {
	return in.files[span.Begin.File-1].reader.Walk(span.Begin.Offset, span.End().Offset, visit)
}

func (in *Inspector) place(at stream.Position) string {
	return fmt.Sprintf("%s:%d", in.files[at.File-1].name, at.Offset)
}

// closeUnneeded keeps open only the files that hold a prepared XA transaction.
func (in *Inspector) closeUnneeded() {
	needed := map[uint32]bool{}
	for _, prepared := range in.scanner.Prepared {
		needed[prepared.Begin.File] = true
	}
	for i, file := range in.files {
		if !needed[uint32(i+1)] {
			file.close()
		}
	}
}

// logName is the name that the server gave a file, as far as its path tells.
func logName(path string) string {
	name := filepath.Base(path)
	for _, suffix := range []string{".gz", ".zst", ".zstd"} {
		name = strings.TrimSuffix(name, suffix)
	}
	return strings.ToValidUTF8(name, "\uFFFD")
}
