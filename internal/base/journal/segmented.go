package journal

import (
	"encoding/json"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// tip is the segment of a series that grows.
type tip struct {
	Series
	format disk.Format
	number int
	file   *file
	// rolling says that the next segment may be there, though making it has failed. So this one must not grow.
	rolling bool
}

// End returns where the last entry ends.
func (t *tip) End() Place { return PlaceIn(t.number, t.file.size) }

// Full reports whether it is time to Roll. A node of an earlier release would not follow into another segment.
func (t *tip) Full() bool {
	return t.rolling || t.file.size >= SegmentBytes && !disk.Upgrading(t.Files)
}

// Rolling reports whether a Roll has failed, so that only another can follow.
func (t *tip) Rolling() bool { return t.rolling }

func (t *tip) roll(entries []byte) error {
	if err := t.file.dropTorn(); err != nil {
		return err
	}
	t.rolling = true
	next, err := t.begin(t.End(), t.format, entries)
	if err != nil {
		return err
	}
	_ = t.file.close() // Its entries are durable.
	*t.file, t.number, t.rolling = next, t.number+1, false
	return nil
}

// Segmented is a Journal that is kept as a Series.
type Segmented[T any] struct {
	tip
	journal *Journal[T]
}

// OpenSegmented is Open for the last segment of a series, whose first commands must sum up all before them.
func OpenSegmented[T any](series Series, format disk.Format, replay func(T) error) (*Segmented[T], error) {
	last, err := series.prepareLast()
	if err != nil {
		return nil, err
	}
	j, err := Open(series.Files, series.Segment(last), format, replay)
	if err != nil {
		return nil, err
	}
	return &Segmented[T]{tip{Series: series, format: format, number: last, file: &j.file}, j}, nil
}

func (s Series) prepareLast() (int, error) {
	_, last, err := s.Span()
	if err != nil || last == 0 {
		return 0, err
	}
	return last, disk.MakeFolder(s.Files, s.Files.PathDir(s.Segment(last)))
}

// Append returns once the command is durable. It must not follow a Roll that has failed.
func (j *Segmented[T]) Append(command T) error { return j.journal.Append(command) }

// Roll closes the segment, and returns once the next is durable with its first commands.
func (j *Segmented[T]) Roll(first ...T) error {
	var lines []byte
	for _, command := range first {
		text, err := json.Marshal(command)
		if err != nil {
			return err
		}
		lines = append(lines, frame(text)...)
	}
	return j.roll(lines)
}

// SeriesReader reads a series of commands that another writes.
type SeriesReader[T any] struct {
	series  Series
	format  disk.Format
	at      Place
	last    int
	segment *Reader[T]
}

// NewSeriesReader returns one at the beginning of a segment. It takes any up to the last for lost if it is missing.
func NewSeriesReader[T any](series Series, format disk.Format, first, last int) *SeriesReader[T] {
	return &SeriesReader[T]{series: series, format: format, at: PlaceIn(first, 0), last: last,
		segment: NewReader[T](series.Files, series.Segment(first), format)}
}

// More calls replay with each command that it has not yet been called with.
func (r *SeriesReader[T]) More(replay func(T) error) (err error) {
	r.at, err = r.series.follow(r.at, r.last, func(from Place) (int64, error) {
		if path := r.series.Segment(from.Segment()); path != r.segment.path {
			r.segment = NewReader[T](r.series.Files, path, r.format)
		}
		err := r.segment.More(replay)
		return r.segment.size, err
	})
	return err
}

// At returns how far it has read.
func (r *SeriesReader[T]) At() Place { return r.at }

// Line names the one that is being replayed, or else the next.
func (r *SeriesReader[T]) Line() string {
	return fmt.Sprintf("%s, line %d", r.segment.path, r.segment.lines+1)
}

// SegmentedRecords is Records that are kept as a Series.
type SegmentedRecords struct {
	tip
	records *Records
}

// VisitAt is given a record, valid during the call, and the place at which it ends.
type VisitAt func(record []byte, end Place) error

// ReadRecords visits the whole records from a place on, and returns where they end.
func (s Series) ReadRecords(format disk.Format, from Place, visit VisitAt) (Place, error) {
	return s.follow(from, 0, func(from Place) (int64, error) {
		return ReadRecords(s.Files, s.Segment(from.Segment()), format, from.Offset(), visitIn(from.Segment(), visit))
	})
}

func visitIn(segment int, visit VisitAt) Visit {
	return func(record []byte, end int64) error { return visit(record, PlaceIn(segment, end)) }
}

// OpenSegmentedRecords is OpenRecords for a series.
func OpenSegmentedRecords(series Series, format disk.Format, from Place, visit VisitAt) (*SegmentedRecords, error) {
	last, err := series.prepareLast()
	for ; err == nil && from.Segment() < last; from = PlaceIn(from.Segment()+1, 0) {
		var end int64
		number := from.Segment()
		end, err = ReadRecords(series.Files, series.Segment(number), format, from.Offset(), visitIn(number, visit))
		if err == nil {
			err = series.checkEnd(number, end)
		}
	}
	if err != nil {
		return nil, err
	}
	r, err := OpenRecords(series.Files, series.Segment(last), format, from.Offset(), visitIn(last, visit))
	if err != nil {
		return nil, err
	}
	return &SegmentedRecords{tip{Series: series, format: format, number: last, file: &r.file}, r}, nil
}

// Append returns once a record is durable. It must not follow a Roll that has failed.
func (r *SegmentedRecords) Append(record []byte) error { return r.records.Append(record, true) }

// Roll closes the segment, and returns once the next is durable with its first record.
func (r *SegmentedRecords) Roll(first []byte) error { return r.roll(frameRecord(first)) }

// Close closes the journal.
func (r *SegmentedRecords) Close() error { return r.records.Close() }
