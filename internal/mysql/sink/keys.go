package sink

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
)

const (
	// A batch is merged if it has smallestMerged bytes, and more where the check of foreign keys
	// takes over quickCheck: as many more as could be applied one by one in that time.
	smallestMerged      = 4 << 10
	quickCheck          = 100 * time.Millisecond
	bytesPerMillisecond = 256
	// On a link that is slower than quickLink, the round trips of a merged batch are worth so many bytes more.
	quickLink               = 2 * time.Millisecond
	bytesPerLinkMillisecond = 8 << 10
)

// keys knows the standby's foreign keys.
type keys struct {
	aux *auxConn
	// related is nil until it has been read.
	related relations
	// hidden says that the account may not see them all.
	hidden bool
	// digest sums up the foreign keys as they were just before related was read.
	digest keysDigest
	// noInnoDBCatalog says that the account lacks PROCESS.
	noInnoDBCatalog bool
	// doubted says that DDL has run since, which may have changed them.
	doubted bool
	// cost is the least time that a digest has taken.
	cost time.Duration
}

type keysDigest struct {
	sums string
	// idempotent is MariaDB's slave_exec_mode, under which BINLOG passes over a row that collides in a unique key.
	idempotent bool
}

// allowPlans reports whether replay may send a net effect. That counts on the server to refuse a row that comes early.
func (k *keys) allowPlans() bool { return !k.hidden && !k.digest.idempotent }

// pays reports whether merging a batch is likely to save more time than confirming the foreign keys takes.
func (k *keys) pays(batchBytes int64, roundTrip time.Duration) bool {
	return batchBytes >= smallestMerged+max(k.cost-quickCheck, 0).Milliseconds()*bytesPerMillisecond+
		max(roundTrip-quickLink, 0).Milliseconds()*bytesPerLinkMillisecond
}

func (k *keys) isRelated(name change.TableName) bool { return k.related[folded(name)] != nil }

func (k *keys) mayBeParent(name change.TableName) bool {
	return k.hidden || k.isRelated(name) && k.related[folded(name)].parent
}

// load precedes a batch that may be merged. The listing can wait for DDL, and so fail if a transaction is open.
func (k *keys) load(ctx context.Context) error {
	if k.related != nil && !k.doubted {
		return nil
	}
	digest, err := k.readDigest(ctx)
	if err != nil {
		return err
	}
	k.doubted = false
	if k.related != nil && digest == k.digest {
		return nil
	}
	k.related = nil
	references, err := rowsql.ReadForeignKeys(ctx, k.aux.conn)
	if err != nil {
		return err
	}
	grants, err := k.aux.conn.Grants(ctx)
	if dbconn.Transient(err) {
		return err
	}
	k.related, k.digest, k.hidden = newRelations(references), digest, err != nil || !grants.Everywhere("INSERT")
	return nil //nolint:nilerr // A standby that will not list grants may hide keys.
}

// confirm returns errRedefined unless the foreign keys are still those that were loaded.
func (k *keys) confirm(ctx context.Context) error {
	digest, err := k.readDigest(ctx)
	if err == nil && digest != k.digest {
		return errRedefined
	}
	return err
}

func (k *keys) readDigest(ctx context.Context) (digest keysDigest, err error) {
	conn, err := k.aux.get(ctx)
	if err != nil {
		return digest, err
	}
	// Before MySQL 8, and on MariaDB, the standard view opens every table. InnoDB's own opens none.
	sums := sumOf("id, for_name, ref_name, type", "innodb_sys_foreign") + ", " +
		sumOf("id, ref_col_name", "innodb_sys_foreign_cols")
	standard := k.noInnoDBCatalog || conn.Dialect.MySQLSince(80000)
	if standard {
		sums = sumOf("constraint_schema, table_name, unique_constraint_schema, referenced_table_name, "+
			"unique_constraint_name, update_rule, delete_rule",
			"referential_constraints WHERE constraint_schema NOT IN ('information_schema', 'performance_schema', "+
				"'sys', 'mysql')")
	}
	idempotent := "FALSE"
	if conn.Dialect.MariaDB {
		idempotent = "@@global.slave_exec_mode = 'IDEMPOTENT'"
	}
	began := time.Now()
	err = conn.Scan(ctx, "SELECT CONCAT_WS(' ', "+sums+"), "+idempotent, &digest.sums, &digest.idempotent)
	if dbconn.Denied(err) && !standard {
		k.noInnoDBCatalog = true
		return k.readDigest(ctx)
	}
	if took := time.Since(began); err == nil && (k.cost == 0 || took < k.cost) {
		k.cost = took
	}
	return digest, err
}

func sumOf(fields, view string) string {
	return fmt.Sprintf("(SELECT CONCAT_WS(' ', COUNT(*), SUM(CRC32(CONCAT_WS(' ', CAST(%s AS BINARY))))) "+
		"FROM information_schema.%s)", strings.ReplaceAll(fields, ", ", " AS BINARY), CAST("), view)
}

// folded allows for servers that fold the case of names. To match too many only costs speed.
func folded(name change.TableName) change.TableName {
	return change.TableName{Database: strings.ToLower(name.Database), Table: strings.ToLower(name.Table)}
}
