package dump

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

var journalFormat = disk.NewFormat("loading", 1)

// journal is the steps of a load that are done. It is kept on the target, with their effects.
type journal struct {
	// head is nil if no load has begun.
	head    *head
	resumed bool
	done    map[string]bool
	// claimed are the names in the system databases that the load, and a restore's log after it, have taken.
	claimed []systemObject
}

type head struct {
	Format   int    `json:"format"`
	Owner    string `json:"owner"`
	Snapshot string `json:"snapshot"`
	// Native are the accounts that the target had before.
	Native []string `json:"native"`
	// System is what the load adds to the system databases.
	System []systemObject `json:"system,omitempty"`
}

const (
	headStep      = "begun"
	createJournal = "CREATE TABLE IF NOT EXISTS " + change.LoadingTable +
		" (step VARCHAR(40) PRIMARY KEY, detail LONGTEXT) ENGINE = InnoDB CHARACTER SET utf8mb4"
)

func readJournal(ctx context.Context, conn *dbconn.Conn) (*journal, error) {
	j := &journal{done: map[string]bool{}}
	rows, err := conn.Rows(ctx, "SELECT step, detail FROM "+change.LoadingTable)
	if code := dbconn.Code(err); code == dbconn.ErrNoSuchTable || code == dbconn.ErrUnknownDatabase {
		return j, nil
	}
	for _, row := range rows {
		j.done[row[0]] = true
		var claim systemObject
		if strings.HasPrefix(row[0], claimStep) && json.Unmarshal([]byte(row[1]), &claim) == nil {
			j.claimed = append(j.claimed, claim)
		}
		if row[0] != headStep {
			continue
		}
		if err := json.Unmarshal([]byte(row[1]), &j.head); err != nil || j.head == nil {
			return nil, fmt.Errorf("%s has been altered; drop the server's databases, afterimage too, and try again",
				change.LoadingTable)
		}
		j.claimed = append(j.claimed, j.head.System...)
		j.resumed, err = true, journalFormat.Check(change.LoadingTable, j.head.Format)
	}
	return j, err
}

func (j *journal) begin(ctx context.Context, conn *dbconn.Conn, h head) error {
	h.Format, j.head = journalFormat.Version, &h
	detail, err := json.Marshal(h)
	for _, statement := range []string{
		"CREATE DATABASE IF NOT EXISTS " + change.OwnDatabase,
		createJournal,
		fmt.Sprintf("INSERT INTO %s VALUES ('%s', %s)", change.LoadingTable, headStep, dbconn.Literal(string(detail))),
	} {
		if err == nil {
			err = conn.Exec(ctx, statement)
		}
	}
	return err
}

func (j *journal) record(ctx context.Context, conn *dbconn.Conn, step string) error {
	return conn.Exec(ctx, fmt.Sprintf("INSERT INTO %s (step) VALUES ('%s')", change.LoadingTable, step))
}

// once runs a step that is safe to begin again, unless it has been finished.
func (j *journal) once(ctx context.Context, conn *dbconn.Conn, step string, run func() error) error {
	if j.done[step] {
		return nil
	}
	if err := run(); err != nil {
		return err
	}
	return j.record(ctx, conn, step)
}
