package extract

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// cataloger reads a server's definitions into a catalog. Its View holds the locks that keep them still.
type cataloger struct {
	Options
	admin   *dbconn.Conn
	keeps   func(change.TableName) bool
	catalog *Catalog
}

// readRest reads all but the tables.
func (l *cataloger) readRest(ctx context.Context) error {
	return inOrder(ctx, l.readDatabases, l.readObjects, l.readAccounts)
}
