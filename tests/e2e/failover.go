package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

// WantDrill checks that just the named checks fail, each with a remedy.
func WantDrill(t *testing.T, p *rig.Pipeline, fault string, failing ...string) {
	t.Helper()
	lag := map[bool]string{true: "1s", false: "1m"}[slices.Contains(failing, "unapplied")]
	result := p.Mirror.Run("drill", p.Name, "--json", "--max-lag", lag)
	var drill struct {
		Ready  bool
		Checks []struct{ Name, Remedy string }
	}
	Check(t, json.Unmarshal([]byte(result.Stdout), &drill))
	var failed []string
	for _, c := range drill.Checks {
		if c.Remedy != "" {
			failed = append(failed, c.Name)
		}
	}
	ready := len(failing) == 0
	if !slices.Equal(slices.Compact(failed), failing) || drill.Ready != ready || (result.Status == 0) != ready {
		t.Errorf("with %s, want %v to fail, got %s", fault, failing, result)
	}
}

func AwaitFailoverStep(t *testing.T, p *rig.Pipeline, text string) {
	t.Helper()
	rig.Eventually(t, func() error {
		if status := p.Status(); !strings.Contains(status.Error, text) {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
}

// StartPair has servers of its own, as a failover leaves settings behind that outlast a restart.
func StartPair(t *testing.T, flavor sandbox.Flavor, mirrorFlags ...string) (*rig.Pipeline, *tellers.Bank) {
	options := WithGTIDs(flavor, "--event-scheduler=ON")
	p := rig.StartMirror(t, mirrorFlags...).Attach("main", sandbox.Start(t, flavor, options...),
		sandbox.Start(t, flavor, options...))
	bank := tellers.Open(t, p.Source, p.Standby)
	p.Wait()
	return p, bank
}

// WithGTIDs adds the options that give a server GTIDs, which MariaDB always has.
func WithGTIDs(flavor sandbox.Flavor, options ...string) []string {
	if flavor.IsMariaDB() {
		return options
	}
	return slices.Concat(options, []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"})
}

type Receipt struct {
	Position  string `json:"position"`
	GTID      string
	LeftOut   int      `json:"left_out"`
	MayBeLost string   `json:"may_be_lost"`
	InDoubt   []string `json:"xa_in_doubt"`
	Notes     []string `json:"notes"`

	PauseSeconds float64 `json:"pause_seconds"`
}

func FailOver(t *testing.T, p *rig.Pipeline, command string, flags ...string) (r Receipt) {
	t.Helper()
	Check(t, json.Unmarshal([]byte(p.Mirror.Must(append([]string{command, p.Name, "--yes", "--json"}, flags...)...)),
		&r))
	p.Source, p.Standby = p.Standby, p.Source
	return r
}

// WantBooksRight checks that the source has each transfer that a teller saw committed, and the trail just what the
// source has.
func WantBooksRight(t *testing.T, p *rig.Pipeline, bank *tellers.Bank) {
	t.Helper()
	ids := bank.Audit(p.Source)
	var audited []string
	for _, record := range p.Search("--table", "bank.ledger", "--op", "insert") {
		audited = append(audited, record.After.Get("id"))
	}
	slices.Sort(audited)
	if !slices.Equal(audited, ids) {
		t.Errorf("the trail has %d transfers, and the source %d", len(audited), len(ids))
	}
}

func RefusesWrites(server *sandbox.Server) error {
	if server.Instance.Exec("UPDATE bank.accounts SET balance = balance WHERE id = 1") == nil {
		return fmt.Errorf("root can write to %s", server.Addr())
	}
	return nil
}

// ReplicateNatively makes a server follow another by GTID, from where its own log ends.
func ReplicateNatively(replica, primary *sandbox.Server, flavor sandbox.Flavor) {
	follow := []string{
		"CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_PORT = %d, MASTER_AUTO_POSITION = 1",
		"START SLAVE",
	}
	if flavor.IsMariaDB() {
		replica.Exec("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos")
		follow[0] = strings.Replace(follow[0], "MASTER_AUTO_POSITION = 1", "MASTER_USE_GTID = slave_pos", 1)
	} else if flavor != sandbox.MySQL57 {
		follow = []string{
			strings.NewReplacer("CHANGE MASTER", "CHANGE REPLICATION SOURCE", "MASTER", "SOURCE").Replace(follow[0]),
			"START REPLICA",
		}
	}
	replica.Exec(fmt.Sprintf(follow[0], primary.Port()), follow[1])
}
