// Package extract reads a server as it was at one position of its log, while it is being written.
//
// Invariant: no writer waits a second for a lock of a View's. Where that would happen, the
// View gives way and fails with a BusyError. DDL can change what a transaction sees
// without any error, so a View also says where the log ended after each read, and
// its user must check the log for DDL up to there.
package extract

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/time/rate"

	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

const mostReaders = 16

// Options say how a View is opened.
type Options struct {
	// Readers is the most connections that read rows at once.
	Readers int
	// Attempt counts those that have failed before. Later ones try other locks.
	Attempt int
	// Whole adds the accounts, and after a few attempts keeps DDL waiting beyond the reading of the definitions.
	Whole bool
	// Accounts adds only those.
	Accounts bool
	// Exact corrects the definitions, and dumps stored generated columns too. Earlier releases know neither.
	Exact bool
	// Damaged lets a table that the server cannot read pass as Unreadable. An earlier release would take it for empty.
	Damaged bool
	// Like is the server that this one is to be compared with. It is never sent to an agent.
	Like sqltext.Dialect `json:"-"`
	// First are tables at which earlier attempts have met DDL. They are copied along with the definitions.
	First []change.TableName
	// Rate limits the bytes read per second. Zero is no limit.
	Rate int64
}

// After prepares an attempt for what earlier ones have met.
func (o Options) After(earlier engine.FailedAttempts) Options {
	o.Attempt, o.First = earlier.Count, earlier.Tables
	return o
}

// Reader is a View, on this host or on an agent's. Its methods must be called one at a time.
// A table is named by its index in the catalog.
type Reader interface {
	Catalog() *Catalog
	// Dump emits the rows of some tables, which are begun in the order given.
	Dump(ctx context.Context, what Selection, emit func(Piece) error) error
	// Sum reads a table, and returns the sum of its rows' hashes.
	Sum(ctx context.Context, table int) (Sum, error)
	// Buckets returns the parts of the last Sum.
	Buckets(ctx context.Context) ([]Sum, error)
	// Keys lists the rows that fall into some buckets.
	Keys(ctx context.Context, table int, buckets []int) ([]Keyed, error)
	Close()
}

// View is a server at one position.
type View struct {
	Options
	dsn     dbconn.DSN
	keeps   func(change.TableName) bool
	catalog Catalog
	limiter *rate.Limiter
	// cataloger fills the catalog through admin.
	cataloger *cataloger

	// life ends, with the cause, when the View has had to give way.
	life    context.Context
	giveWay context.CancelCauseFunc
	admin   *dbconn.Conn
	readers []*reader
	// guard is nil on a server that nothing writes to.
	guard    *guard
	watching sync.WaitGroup

	// spool holds the rows of the Copied tables, and spooled says where.
	spool   scratch.File
	spooled map[int]section
	buckets []Sum
	// filled lists the buckets that are not empty.
	filled []int
}

// OpenLive opens a server that is being written. It reads rows only from the tables that keeps accepts.
func OpenLive(ctx context.Context, dsn dbconn.DSN, options Options, keeps func(change.TableName) bool) (*View, error) {
	return open(ctx, &View{Options: options, dsn: dsn, keeps: keeps}, (*View).freeze)
}

// OpenStill opens a server that nothing writes to until it returns. Its catalog has no positions.
func OpenStill(ctx context.Context, dsn dbconn.DSN, options Options, keeps func(change.TableName) bool) (*View, error) {
	return open(ctx, &View{Options: options, dsn: dsn, keeps: keeps}, func(v *View, ctx context.Context) error {
		return inOrder(ctx, v.readStill, v.beginReaders)
	})
}

// OpenHeld is OpenStill for a server whose tables only the caller writes to, once it has read them. It holds no lock.
func OpenHeld(ctx context.Context, dsn dbconn.DSN, options Options, keeps func(change.TableName) bool) (*View, error) {
	return open(ctx, &View{Options: options, dsn: dsn, keeps: keeps}, (*View).readStill)
}

func (v *View) readStill(ctx context.Context) error {
	unversioned := func(ctx context.Context) error { return v.fillSpool(ctx, v.readers[0], isUnversioned) }
	return inOrder(ctx, v.cataloger.listTables, v.cataloger.describeTables, v.cataloger.readRest, unversioned,
		v.spoolFirst)
}

func open(ctx context.Context, v *View, fix func(*View, context.Context) error) (*View, error) {
	v.Readers = min(max(v.Readers, 1), mostReaders)
	v.life, v.giveWay = context.WithCancelCause(context.Background())
	if v.Rate > 0 {
		v.limiter = rate.NewLimiter(rate.Limit(v.Rate), int(v.Rate/10+1))
	}
	err := v.within(ctx, func(ctx context.Context) error {
		return inOrder(ctx, v.connectAll, func(ctx context.Context) error { return fix(v, ctx) })
	})
	if err != nil {
		v.Close()
		return nil, explain(err, change.TableName{})
	}
	return v, nil
}

func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// within runs work until the View gives way, and then returns why it did.
func (v *View) within(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(v.life, cancel)()
	err := work(ctx)
	if cause := context.Cause(v.life); cause != nil {
		return cause
	}
	return err
}

func (v *View) connectAll(ctx context.Context) (err error) {
	if v.admin, err = v.connect(ctx); err != nil {
		return err
	}
	v.cataloger = &cataloger{Options: v.Options, admin: v.admin, keeps: v.keeps, catalog: &v.catalog}
	v.catalog.Server, v.catalog.Exact = v.admin.Dialect, v.Exact
	if err := v.checkVisibility(ctx); err != nil {
		return err
	}
	for range v.Readers {
		r, err := v.newReader(ctx)
		if err != nil {
			return err
		}
		v.readers = append(v.readers, r)
	}
	return v.addSpareReaders(ctx)
}

// addSpareReaders shares many tables out among more transactions, where those cannot give a metadata lock back.
// MariaDB searches a transaction's locks one by one for each new one, which takes 45 s for 10,000 tables.
func (v *View) addSpareReaders(ctx context.Context) error {
	const tablesPerReader = 700
	if !v.readers[0].clings {
		return nil
	}
	var tables int
	err := v.admin.Scan(ctx, "SELECT COUNT(*) FROM information_schema.tables WHERE "+UsersSchema("table_schema"),
		&tables)
	for err == nil && len(v.readers) < min(tables/tablesPerReader, mostReaders) {
		r, err := v.newReader(ctx)
		if err != nil {
			// The server has no connection to spare, so the locks, which need some, get those back.
			for ; len(v.readers) > v.Readers; v.readers = v.readers[:len(v.readers)-1] {
				v.readers[len(v.readers)-1].Close()
			}
			return nil //nolint:nilerr // It only takes longer.
		}
		v.readers = append(v.readers, r)
	}
	return err
}

// connect returns a connection on which values and definitions come unconverted.
func (v *View) connect(ctx context.Context) (*dbconn.Conn, error) {
	conn, err := v.dsn.Connect(ctx)
	if err != nil {
		return nil, err
	}
	settings := "SET character_set_results = binary, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', " +
		"lock_wait_timeout = 2, net_write_timeout = 86400, wait_timeout = 604800" +
		"/*!80003 , information_schema_stats_expiry = 0 */ /*!80017 , print_identified_with_as_hex = ON */ " +
		"/*!80030 , show_gipk_in_create_table_and_information_schema = ON */"
	err = conn.Exec(ctx, settings)
	if err == nil {
		err = conn.Exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// checkVisibility refuses an account from which the server would hide things.
func (v *View) checkVisibility(ctx context.Context) error {
	grants, err := v.admin.Grants(ctx)
	var lacking []string
	for _, privilege := range []string{"SELECT", "SHOW VIEW", "TRIGGER", "EVENT"} {
		if !grants.Everywhere(privilege) {
			lacking = append(lacking, privilege)
		}
	}
	if err == nil && len(lacking) > 0 {
		err = fmt.Errorf("the account %s would not see all that the server holds; grant it %s ON *.*", v.dsn,
			strings.Join(lacking, ", "))
	}
	return err
}

// Catalog implements Reader.
func (v *View) Catalog() *Catalog { return &v.catalog }

// Close ends the View's transactions, and frees its locks.
func (v *View) Close() {
	v.giveWay(errors.New("the view is closed"))
	v.watching.Wait()
	for _, r := range v.readers {
		r.Close()
	}
	if v.admin != nil {
		v.admin.Close()
	}
	if v.spool != nil {
		_ = v.spool.Close() // It has no name, so this deletes it.
	}
}
