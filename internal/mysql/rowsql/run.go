package rowsql

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

const (
	// runChanges bounds a Run. Writing it as a set takes about 200 bytes of memory for each change.
	runChanges = 500_000
	// sampledRows is how many of its rows the server is asked about, and sampledBytes bounds each of their values.
	sampledRows  = 16
	sampledBytes = 4 << 10

	// Costs are in rows that a plain search reads in the same time.
	hashCost  = 8
	writeCost = 50
	// A set reads the table three times, and writes each change about four times.
	setCostPerRow    = 3 * hashCost
	setCostPerChange = 4 * writeCost
	setCostAtLeast   = 100_000
)

// Way is how the changes of a Run are best applied.
type Way uint8

// The ways, in order of preference.
const (
	// AsUsual is one by one, as for any table.
	AsUsual Way = iota
	// AsStatements is one by one in SQL, whose optimizer has a better index than replay may take.
	AsStatements
	// AsSet is through WriteAsSet.
	AsSet
)

// Run is updates and deletes of a Keyless table that are held back, so that one search can serve them all.
// The table must be no parent of a foreign key.
type Run struct {
	*Survey
	events  spool
	changes int
	// frees marks the changes that give up a unique value. anyFrees and updateFrees sum that up.
	frees                 []bool
	anyFrees, updateFrees bool
	// olds has a digest of each row before a change.
	olds map[uint64]bool
	// differs marks the columns that some update changes.
	differs []bool
	samples []rowimage.Image
	random  *rand.Rand
}

// NewRun returns an empty one, which must be closed.
func (s *Survey) NewRun() *Run {
	return &Run{
		Survey: s, differs: make([]bool, len(s.table.columns)), random: rand.New(rand.NewPCG(1, 1)),
		olds: map[uint64]bool{},
	}
}

// Add takes an update or a delete, unless it reports false.
func (r *Run) Add(e binlog.Event) (bool, error) {
	t, count, fits := r.table, 0, true
	compared := t.compared()
	err := r.each(e, func(before, after rowimage.Image, _ []byte) {
		count++
		r.olds[t.digest(before)] = true
		after = completed(before, after)
		fits = fits && has(before, compared) && !r.placement.dependsOn(before, after)
		for i, value := range after.Values {
			r.differs[i] = r.differs[i] || value != before.Values[i]
		}
		frees := slices.ContainsFunc(t.indexes, func(x index) bool { return x.frees(before, after) })
		r.frees = append(r.frees, frees)
		r.anyFrees, r.updateFrees = r.anyFrees || frees, r.updateFrees || frees && after.Values != nil
		r.sample(before, r.changes+count)
	})
	if err != nil || !fits {
		r.frees = r.frees[:r.changes]
		return false, nil //nolint:nilerr // Whatever applies it will say what is wrong with it.
	}
	r.changes += count
	return true, r.events.add(e)
}

// sample gives each of the rows so far the same chance to be kept.
func (r *Run) sample(row rowimage.Image, sofar int) {
	at := len(r.samples)
	if at == sampledRows {
		at = r.random.IntN(sofar)
	} else {
		r.samples = append(r.samples, rowimage.Image{})
	}
	if at >= sampledRows {
		return
	}
	values := make([]string, len(row.Values))
	for i, value := range row.Values {
		if len(value) <= sampledBytes && r.table.columns[i].Type != "json" {
			values[i] = strings.Clone(value)
		}
	}
	r.samples[at].Values = values
}

// Full reports whether it is time to apply it.
func (r *Run) Full() bool { return r.changes >= runChanges }

// Short reports whether it has too few changes for a set to pay, however large the table is.
func (r *Run) Short() bool { return r.changes/2 < setCostPerRow }

// LetsPass reports whether a later insert into the table may be applied before it. The insert must not take a unique
// value too early, nor make a twin that the source never had, since twins can lose their order.
func (r *Run) LetsPass(insert binlog.Event) bool {
	t := r.table
	passes := true
	err := r.each(insert, func(_, row rowimage.Image, _ []byte) {
		isNull := func(i int) bool { return i >= 0 && row.Values[i] == "NULL" }
		mayCollide := r.anyFrees && slices.ContainsFunc(t.indexes, func(x index) bool {
			return x.unique && !slices.ContainsFunc(x.columns, isNull)
		})
		passes = passes && !mayCollide && has(row, t.written) && !r.olds[t.digest(row)]
	})
	return err == nil && passes
}

// Events visits those that it has taken.
func (r *Run) Events(visit func(binlog.Event) error) error { return r.events.each(visit) }

// Close forgets them.
func (r *Run) Close() { r.events.close() }

// BestWay asks the server how many rows each search would read. All earlier changes must have been sent.
func (r *Run) BestWay(ctx context.Context, replays bool) (Way, error) {
	t := r.table
	if err := r.writer.prepare(ctx, Checks{}); err != nil {
		return AsUsual, err
	}
	rows, err := r.countRows(ctx)
	if err != nil {
		return AsUsual, err
	}
	// A search reads half of what it may, on average.
	bearable := 2 * (setCostAtLeast + setCostPerRow*rows + setCostPerChange*r.changes) / r.changes
	first := slices.IndexFunc(t.indexes, func(x index) bool { return x.searchable })
	if rows <= bearable {
		return AsUsual, nil
	}
	if first >= 0 && replays {
		// MySQL takes the first index, and so does MariaDB until it has statistics.
		read, err := r.estimate(ctx, rows, func(row rowimage.Image) string { return t.through(t.indexes[first], row) })
		if err != nil || read <= bearable {
			return AsUsual, err
		}
	}
	if first >= 0 {
		read, err := r.estimate(ctx, rows, func(row rowimage.Image) string { return "WHERE " + t.match(row) })
		if err != nil || read <= bearable {
			return AsStatements, err
		}
	}
	if r.updateFrees && !t.innoDB {
		return AsUsual, nil // In another order its rows may collide, and nothing would undo the first half.
	}
	return AsSet, nil
}

// countRows does not trust statistics that call a table small, as those may be from before it was filled.
func (r *Run) countRows(ctx context.Context) (int, error) {
	const few = 2000
	estimated, err := r.explain(ctx, "")
	if err != nil || estimated >= few {
		return estimated, err
	}
	err = r.writer.conn.Scan(ctx,
		"SELECT COUNT(*) FROM (SELECT 1 FROM "+r.table.quoted+" LIMIT "+strconv.Itoa(few)+") counted", &estimated)
	return estimated, err
}

// estimate returns how many rows a search for one of the samples has before it, on average.
func (r *Run) estimate(ctx context.Context, rows int, search func(rowimage.Image) string) (int, error) {
	total := 0
	for _, row := range r.samples {
		read, err := r.explain(ctx, search(row))
		if err != nil {
			return 0, err
		}
		total += min(read, rows)
	}
	return total / len(r.samples), nil
}

func (r *Run) explain(ctx context.Context, search string) (int, error) {
	explain := "EXPLAIN "
	if r.writer.conn.Dialect.MySQLSince(80000) {
		explain += "FORMAT = TRADITIONAL "
	}
	plan, err := r.writer.conn.Records(ctx, explain+"SELECT 1 FROM "+r.table.quoted+" "+search)
	if err != nil || len(plan) == 0 {
		return 0, err
	}
	rows, _ := strconv.Atoi(plan[0]["rows"]) // NULL is none.
	return rows, nil
}

// through is a search for a row in one index.
func (t *table) through(x index, row rowimage.Image) string {
	search := "FORCE INDEX (" + sqltext.QuoteName(x.name) + ") WHERE TRUE"
	for _, i := range x.columns {
		if row.Values[i] != "" {
			search += " AND " + t.columns[i].equals(row.Values[i])
		}
	}
	return search
}
