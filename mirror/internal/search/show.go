package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/export"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/snapshot"
)

// showing is the work on one request for rows as they were.
type showing struct {
	*question
	request asof.Request
	source  *pipeline.Pipeline
	masker  *rules.Masker
	table   change.TableName
	from    snapshot.Info
	past    *past
	// recorded is how far the trail has all changes of the table, if it has.
	recorded stream.Position
}

// Show implements api.Mirror.
func (m *Service) Show(ctx context.Context, request asof.Request, begin func(asof.Heading), out io.Writer) error {
	if err := request.Check(); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	moment := cmp.Or(strings.TrimSpace(request.At), "now")
	q, err := m.ask(ctx, request.Query(), "read rows as of "+moment+", for")
	if err != nil {
		return err
	}
	defer q.release()
	if len(q.sources) != 1 {
		return refusal.Invalid.Errorf("name one source with --source; `afterimage status` lists them")
	}
	s := &showing{question: q, request: request, source: q.sources[0]}
	table, err := s.read()
	if s.past != nil {
		defer s.past.close()
	}
	if err != nil {
		return s.explain(err)
	}
	defer table.Close()
	heading, err := s.heading(table)
	if err != nil {
		return err
	}
	begin(heading)
	if request.Format == "sql" {
		_, err := table.WriteSQL(q.ctx, out, request.Limit)
		return err
	}
	return s.write(table, heading, out)
}

// read holds off retention only until the log has been read, and not while a slow client takes the rows.
func (s *showing) read() (asof.Table, error) {
	source := s.source.Source
	source.RetentionLock.RLock()
	defer source.RetentionLock.RUnlock()
	from, at, err := s.source.Goal(s.ctx, "--at", s.request.At)
	if err != nil {
		return nil, cmp.Or(refusal.KindOf(err), refusal.Conflict).Wrap(err)
	}
	s.from, s.past = from, newPast(s.ctx, source, at)
	if s.table, err = tableNamed(s.ctx, s.source, s.request.Table); err != nil {
		return nil, err
	}
	if s.masker, err = s.source.Recorder.ArchiveMasker(s.ctx).Current(); err != nil {
		return nil, err
	}
	question := asof.Question{Table: s.table, At: at, Key: s.key()}
	if s.masker.MayOmit(s.table) {
		question.Omit = func(key []string, row change.Row) bool { return s.masker.Omits(s.table, key, row, at) }
	}
	if masked := maskedKey(s.masker, s.table, question.Key); masked != "" {
		return nil, refusal.Conflict.Errorf("--key: a rule masks %s; find the row by another column", masked)
	}
	if doubt := s.past.doubt(from.Position); doubt != nil {
		return nil, doubt
	}
	opened, err := s.past.open(from)
	if err == nil && question.Key != nil {
		question.Key.Transactions, err = s.shortcut(opened)
	}
	if err != nil {
		return nil, err
	}
	return source.Engine.TableAt(s.ctx, opened, question)
}

// tableNamed also takes a table that only a snapshot has.
func tableNamed(ctx context.Context, s *pipeline.Pipeline, typed string) (change.TableName, error) {
	eras, err := erasOf(ctx, s)
	if err != nil {
		return change.TableName{}, err
	}
	if name, err := findTable(tablesOf(eras), s.Source.Name, typed); err == nil {
		return name, nil
	}
	database, table, _ := strings.Cut(plainTable(typed), ".")
	return eras[0].Stored(change.TableName{Database: database, Table: table}), nil
}

func (q *question) key() *asof.Key {
	keys := q.filter.RowKeys()
	if keys == nil {
		return nil
	}
	return &asof.Key{Typed: keys.Typed(), Holds: keys.Hold}
}

func maskedKey(masker *rules.Masker, table change.TableName, key *asof.Key) (column string) {
	for i := 0; key != nil && i < len(key.Typed); i++ {
		if masker.Hides(table, key.Typed[i].Name) {
			return key.Typed[i].Name
		}
	}
	return ""
}

func (s *showing) explain(err error) error {
	name := s.source.Source.Name
	if inexact, is := errors.AsType[*asof.Inexact](err); is {
		return refusal.Conflict.Wrap(fmt.Errorf("%s cannot be shown exactly: %w. Ask for a moment before that, or "+
			"after the next snapshot. Or have a scratch server work it out: `afterimage restore %s --to DSN "+
			"--table %s --until %s`", s.table, inexact, name,
			trail.TableFor(s.table), s.source.Source.Spell(s.past.until)))
	}
	if _, is := errors.AsType[*asof.Absent](err); is {
		eras, _ := erasOf(s.ctx, s.source) // They have been read before.
		if _, unheard := findTable(tablesOf(eras), name, s.request.Table); unheard != nil {
			return unheard
		}
		return fmt.Errorf("%w; `afterimage audit search --op ddl --table %s` shows when there was", err,
			trail.TableFor(s.table))
	}
	return err
}

func (s *showing) heading(table asof.Table) (asof.Heading, error) {
	source := s.source.Source
	h := asof.Heading{
		Source: source.Name, Table: s.table.String(), Position: source.Spell(s.past.until), Time: s.from.Time,
		Snapshot: s.from.ID, Key: table.PrimaryKey(),
	}
	h.Erased = len(source.Erasures().In(func(name change.TableName) bool { return name == s.table }, s.past.until))
	columns, leftOut := table.Columns()
	for _, c := range columns {
		h.Columns = append(h.Columns, c.Name)
		if s.masker.Hides(s.table, c.Name) {
			h.Masked = append(h.Masked, c.Name)
		}
	}
	if s.request.Format != "sql" {
		h.LeftOut = leftOut
	} else if h.Masked != nil {
		return h, refusal.Conflict.Errorf("a rule masks %s, and SQL would either show the values or store the mask; "+
			"choose another --format, or have an admin use `audit undo` or `restore`", strings.Join(h.Masked, ", "))
	}
	last, err := s.source.Timeline().LastKept(s.past.until)
	if s.from.Position.Before(last.End()) && last.Time.After(h.Time) {
		h.Time = last.Time
	}
	return h, err
}

func (s *showing) write(table asof.Table, h asof.Heading, out io.Writer) error {
	writer, count := export.NewRowWriter(s.request.Format, h.Columns, out), 0
	err := eachMasked(s.ctx, table, h, func(row change.Row) error {
		if s.filter.Reached(count) {
			return trail.ErrEnough
		}
		count++
		return writer.Write(row)
	})
	more := errors.Is(err, trail.ErrEnough)
	if err != nil && !more {
		return err
	}
	if err := writer.Flush(); err != nil || !more || s.request.Format != "table" {
		return err
	}
	_, err = fmt.Fprintf(out, "… and more rows; --limit 0 shows all\n")
	return err
}
