package extract

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/connlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

const (
	// insistFrom is the attempt from which DDL is kept waiting, however long it takes.
	insistFrom = 2
	// varyFrom is the one from which every second attempt lists the tables before it locks, in case they are very many.
	varyFrom = 4
)

// freeze gives the readers transactions that see one known position, and reads the definitions.
func (v *View) freeze(ctx context.Context) (err error) {
	if err := v.startGuard(ctx); err != nil {
		return err
	}
	definitions, commits, err := v.listUnderLocks(ctx)
	if err != nil {
		return err
	}
	unversioned, err := v.lockTables(ctx, true)
	if err == nil {
		err = v.withoutXA(ctx, func() error { return v.fixPosition(ctx, commits) })
	}
	if err != nil {
		return err
	}
	if definitions == nil && v.Attempt >= insistFrom {
		definitions = commits // Nothing gentler keeps DDL out, so it stays for as long as writers can bear.
	} else {
		commits.release()
	}
	spool := func(ctx context.Context) error { return v.spoolUnder(ctx, unversioned) }
	if err := inOrder(ctx, spool, v.cataloger.describeTables, v.spoolFirst, v.cataloger.readRest); err != nil {
		return err
	}
	v.catalog.ReadTo, err = v.admin.LogPosition(ctx)
	if !v.Whole || v.Attempt < insistFrom {
		definitions.release()
	}
	if v.catalog.Position.Before(v.catalog.ReadFrom) {
		v.catalog.ReadFrom = v.catalog.Position
	}
	return err
}

// listUnderLocks prefers MySQL's global lock to LOCK TABLES, which busy writers can
// starve, and at which the server may abort a writer's transaction as a deadlock.
func (v *View) listUnderLocks(ctx context.Context) (definitions, commits *lock, err error) {
	list := func(ctx context.Context) (err error) {
		if v.catalog.ReadFrom, err = v.admin.LogPosition(ctx); err != nil {
			return err
		}
		return v.cataloger.listTables(ctx)
	}
	keepOutDDL := func(ctx context.Context) (err error) {
		definitions, err = v.blockDefinitions(ctx)
		return err
	}
	keepOutCommits := func(ctx context.Context) (err error) {
		if !v.admin.Dialect.MariaDB && v.guard.mayFlush {
			commits, err = v.blockCommits(ctx)
		}
		return err
	}
	// The global lock comes first, or it would wait for DDL that waits for the other.
	if v.Attempt >= varyFrom && v.Attempt%2 == 1 && !v.admin.Dialect.MariaDB {
		err = inOrder(ctx, list, keepOutCommits, keepOutDDL)
	} else {
		err = inOrder(ctx, keepOutCommits, keepOutDDL, list)
	}
	return definitions, commits, err
}

// blockDefinitions returns nil where the server or the account has no such lock.
func (v *View) blockDefinitions(ctx context.Context) (held *lock, err error) {
	switch d := v.admin.Dialect; {
	case d.MariaDB && d.Version >= 100401:
		held, err = v.lock(ctx, "BACKUP STAGE START", "BACKUP STAGE BLOCK_DDL")
	case d.MySQLSince(80000):
		held, err = v.lock(ctx, "LOCK INSTANCE FOR BACKUP")
	}
	if refusedLock(err) {
		return nil, nil
	}
	if held != nil && v.Attempt >= insistFrom {
		held.insistent.Store(true)
	}
	return held, err
}

// refusedLock reports whether a server will not give a lock. A managed one may refuse it whatever the account has
// been granted, and each has its own error for that.
func refusedLock(err error) bool { return dbconn.Code(err) != 0 }

var (
	writing = regexp.MustCompile(
		`(?i)^\s*(insert|update|delete|replace|load|commit|alter|create|drop|rename|truncate)\b`)
	// A statement that fills a temporary table gets past the global lock.
	querying = regexp.MustCompile(`(?i)\b(select|temporary)\b`)
)

// blockCommits takes the global lock unless there are long queries. A FLUSH that meets one stalls
// others until it ends, even if it is killed. It returns nil if earlier attempts have waited in vain,
// or if the server refuses.
func (v *View) blockCommits(ctx context.Context) (*lock, error) {
	const looks, long, between = 25, 8, 20 * time.Millisecond
	seen := map[string]int{}
	for look := 1; ; look++ {
		const id, text, seconds = 0, 1, 2
		rows, err := v.admin.Rows(ctx, "SELECT id, LEFT(info, 2000), time FROM information_schema.processlist "+
			"WHERE command IN ('Query', 'Execute') AND id <> CONNECTION_ID() AND info IS NOT NULL AND state NOT LIKE "+
			"'Waiting for%lock' AND info NOT LIKE '"+connlog.WaitingStatement+"%'")
		if err != nil {
			return nil, err
		}
		queries := slices.DeleteFunc(rows, func(row []string) bool {
			return writing.MatchString(row[text]) && !querying.MatchString(row[text])
		})
		for _, row := range queries {
			seen[row[id]+row[text]]++
			if seen[row[id]+row[text]] < long && (row[seconds] == "0" || row[seconds] == "1") {
				continue
			}
			if v.Attempt < insistFrom {
				return nil, busyf("a long query is running on the source")
			}
			return nil, nil
		}
		if len(queries) == 0 || look == looks {
			held, err := v.lock(ctx, "FLUSH TABLES WITH READ LOCK")
			if refusedLock(err) {
				return nil, nil
			}
			return held, err
		}
		time.Sleep(between)
	}
}

// lockTables stops writes to the tables that are Unversioned, or to the others. It returns nil if there are none.
func (v *View) lockTables(ctx context.Context, unversioned bool) (*lock, error) {
	var names []string
	for _, t := range v.catalog.Tables {
		if t.Unversioned == unversioned && !t.NoRows {
			names = append(names, quoted(t.Name)+" READ")
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	held, err := v.lock(ctx, "LOCK TABLES "+strings.Join(names, ", "))
	if isDamage(err) {
		found, probeErr := v.cataloger.probe(ctx, func(t *Table) bool { return t.Unversioned == unversioned })
		if probeErr != nil {
			return nil, probeErr
		}
		if found {
			return v.lockTables(ctx, unversioned)
		}
	}
	if dbconn.Denied(err) {
		return nil, fmt.Errorf("%w; grant it LOCK TABLES ON *.*", err)
	}
	return held, err
}

func (v *View) fixPosition(ctx context.Context, commits *lock) (err error) {
	if v.admin.Dialect.MariaDB {
		err = v.agreeOnPosition(ctx)
	} else {
		err = v.beginUnderLock(ctx, commits)
	}
	if err != nil {
		return err
	}
	var micros int64
	err = v.admin.Scan(ctx, "SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS SIGNED)", &micros)
	v.catalog.Time = time.UnixMicro(micros).UTC()
	return err
}

// beginUnderLock is for MySQL, whose log file is ahead of what a transaction sees unless writers are held.
func (v *View) beginUnderLock(ctx context.Context, held *lock) (err error) {
	if held == nil {
		if held, err = v.lockTables(ctx, false); err != nil {
			return err
		}
		defer held.release()
	}
	if err := v.beginReaders(ctx); err != nil {
		return err
	}
	if v.catalog.Position, err = v.admin.LogPosition(ctx); err != nil {
		return err
	}
	return held.check(ctx)
}

func (v *View) beginReaders(ctx context.Context) error {
	errs := make(chan error, len(v.readers))
	for _, r := range v.readers {
		go func() { errs <- r.begin(ctx) }()
	}
	var err error
	for range v.readers {
		err = errors.Join(err, <-errs)
	}
	return err
}

// agreeOnPosition needs no lock: MariaDB says which position a transaction sees. If the
// readers never all see the same, those that do not are done without.
func (v *View) agreeOnPosition(ctx context.Context) error {
	const tries = 30
	for try := 0; ; try++ {
		if err := v.beginReaders(ctx); err != nil {
			return err
		}
		groups := map[stream.Position][]*reader{}
		for _, r := range v.readers {
			at, err := r.position(ctx)
			if err != nil {
				return err
			}
			groups[at] = append(groups[at], r)
			if len(groups[at]) >= len(groups[v.catalog.Position]) {
				v.catalog.Position = at
			}
		}
		if agreed := groups[v.catalog.Position]; len(groups) == 1 || try == tries {
			for _, r := range v.readers {
				if !slices.Contains(agreed, r) {
					r.Close()
				}
			}
			v.readers = agreed
			return nil
		}
	}
}

// withoutXA runs fix at a time when no XA transaction is prepared. The rows of one
// would lie before the position, unseen, and its commit after it.
func (v *View) withoutXA(ctx context.Context, fix func() error) error {
	before, err := v.xaCount(ctx, "commit")
	if err == nil {
		err = v.refusePrepared(ctx)
	}
	if err == nil {
		err = fix()
	}
	if err == nil {
		err = v.refusePrepared(ctx)
	}
	if err != nil || !v.admin.Dialect.MariaDB { // MySQL's lock has waited for those in between.
		return err
	}
	after, err := v.xaCount(ctx, "commit")
	if err == nil && after != before {
		return busyf("an XA transaction was committed just then")
	}
	return err
}

// xaCount returns how many XA statements with a verb the server has run since it started.
func (v *View) xaCount(ctx context.Context, verb string) (count int64, err error) {
	var name string
	err = v.admin.Scan(ctx, `SHOW GLOBAL STATUS LIKE 'Com\_xa\_`+verb+`'`, &name, &count)
	return count, err
}

func (v *View) refusePrepared(ctx context.Context) error {
	const errXA = 1401 // What MySQL 8 says without XA_RECOVER_ADMIN.
	prepared, err := v.admin.Rows(ctx, "XA RECOVER")
	if len(prepared) > 0 {
		return busyf("the XA transaction %s is prepared; commit it or roll it back", strconv.Quote(prepared[0][3]))
	}
	if dbconn.Denied(err) || dbconn.Code(err) == errXA {
		var ever int64
		ever, err = v.xaCount(ctx, "prepare")
		if err == nil && ever > 0 {
			return fmt.Errorf("the source uses XA, and the account %s may not see what is prepared; "+
				"grant it XA_RECOVER_ADMIN ON *.*", v.dsn)
		}
	}
	return err
}
