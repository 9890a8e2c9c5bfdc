package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

var people = []string{"ann", "bob", "cy"}

// Staff is a source on which each change says who really made it, and in which scene.
type Staff struct {
	*rig.Pipeline
	T      *testing.T
	Flavor sandbox.Flavor
	// log is the connection log, if there is one.
	log string
}

func OpenStaff(t *testing.T, flavor sandbox.Flavor, logged bool) *Staff {
	o := HireStaff(t, flavor, logged, nil)
	flags := []string{"--from", o.Source.Position()}
	if logged {
		flags = append(flags, "--connection-log", o.log)
	}
	o.StartAgent(flags...)
	o.Wait()
	return o
}

// HireStaff is OpenStaff without an agent. The standby may be nil.
func HireStaff(t *testing.T, flavor sandbox.Flavor, logged bool, standby *sandbox.Server) *Staff {
	o := &Staff{T: t, Flavor: flavor}
	var options []string
	if logged && flavor.IsMariaDB() {
		options = []string{
			"--plugin-load-add=server_audit", "--server-audit-logging=ON", "--server-audit-events=CONNECT,QUERY,TABLE",
			"--server-audit-file-path=connections.log",
		}
	} else if logged {
		options = []string{"--general-log", "--general-log-file=connections.log"}
	}
	source := sandbox.Start(t, flavor, append(options, "--event-scheduler=ON")...)
	source.Exec("CREATE DATABASE office",
		"CREATE TABLE office.deeds (id INT AUTO_INCREMENT PRIMARY KEY, deed VARCHAR(50))",
		"CREATE TABLE office.plain (deed VARCHAR(50)) ENGINE=MyISAM", "DELETE FROM mysql.user WHERE user = ''",
		"FLUSH PRIVILEGES")
	for _, who := range people {
		source.Exec("CREATE USER "+who, "GRANT ALL ON *.* TO "+who+" WITH GRANT OPTION")
	}
	source.Exec("CREATE DEFINER = cy PROCEDURE office.act(deed VARCHAR(50), pause FLOAT) " +
		"BEGIN DO SLEEP(pause); INSERT INTO office.deeds (deed) VALUES (deed); DO SLEEP(pause); END")
	o.Pipeline = rig.StartMirror(t).Register("main", source, standby)
	if logged {
		o.log = filepath.Join(source.DataDir(), "connections.log")
	}
	return o
}

func Deed(scene, who string) string { return "deed_" + scene + "_" + who }

func InsertDeed(scene, who string) string {
	return "INSERT INTO office.deeds (deed) VALUES ('" + Deed(scene, who) + "')"
}

// Briefly runs SQL as `mysql -e` does. Any goroutine may call it.
func (o *Staff) Briefly(who string, statements ...string) error {
	client, err := o.Flavor.Program("mysql")
	if err != nil {
		return err
	}
	output, err := exec.Command(client, "--no-defaults", "--user="+who, "--host=127.0.0.1",
		"--port="+strconv.Itoa(o.Source.Port()),
		"--comments", "-e", strings.Join(statements, "; ")).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %q: %w: %s", who, statements, err, output)
	}
	return nil
}

func (o *Staff) Must(err error) {
	o.T.Helper()
	if err != nil {
		o.T.Fatal(err)
	}
}

// Rush makes changes from short connections of all the accounts, eight at a time.
func (o *Staff) Rush(scene string, count int) {
	o.T.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		who := people[i%len(people)]
		group.Go(func() error { return o.Briefly(who, InsertDeed(scene, who)) })
	}
	o.Must(group.Wait())
}

// Desk is a connection that stays open.
type Desk struct {
	*Staff
	Conn *sql.Conn
	Id   string
}

func (o *Staff) Sit(who string) Desk {
	o.T.Helper()
	conn, err := Connect(o.T, who+"@tcp("+o.Source.Addr()+")/office?connectionAttributes=program_name:desk").
		Conn(o.T.Context())
	o.Must(err)
	o.T.Cleanup(func() { conn.Close() })
	d := Desk{Staff: o, Conn: conn}
	o.Must(conn.QueryRowContext(o.T.Context(), "SELECT CONNECTION_ID()").Scan(&d.Id))
	return d
}

func (d Desk) Do(statements ...string) {
	d.T.Helper()
	for _, statement := range statements {
		_, err := d.Conn.ExecContext(context.Background(), statement)
		d.Must(err)
	}
}

// Pause is a person at a keyboard. It lets some polls pass, which is what tells one stretch of time from the next.
func (o *Staff) Pause() {
	o.Wait()
	time.Sleep(time.Second)
}

var deedPattern = regexp.MustCompile(`deed_([a-z]+)_([a-z]+)`)

// Judge fails on any wrong name, and unless each of some scenes has so many changes, all of them named.
func (o *Staff) Judge(named map[string]int) {
	o.T.Helper()
	o.Wait()
	type tally struct{ right, wrong, unknown int }
	tallies := map[string]tally{}
	for _, record := range o.Search() {
		match := deedPattern.FindStringSubmatch(record.After.Get("deed"))
		if record.After == nil {
			match = deedPattern.FindStringSubmatch(record.SQL)
		}
		if match == nil {
			continue
		}
		scene, count := match[1], tallies[match[1]]
		switch actor := record.Actor; {
		case actor == rig.Actor{Evidence: "unknown"}:
			count.unknown++
		case actor.Account == match[2]+"@%" && actor.Evidence != "unknown":
			count.right++
		default:
			count.wrong++
			o.T.Errorf("%s is put down to %+v", match[0], actor)
		}
		tallies[scene] = count
	}
	for _, scene := range slices.Sorted(maps.Keys(tallies)) {
		o.T.Logf("%s: %+v", scene, tallies[scene])
	}
	for scene, count := range named {
		if got := tallies[scene]; got != (tally{right: count}) {
			o.T.Errorf("%s: got %+v, want %d right", scene, got, count)
		}
	}
}

func (o *Staff) RotateLog() {
	if o.Flavor.IsMariaDB() {
		o.Source.Exec("SET GLOBAL server_audit_file_rotate_now = ON")
		return
	}
	o.Must(os.Rename(o.log, o.log+".1"))
	o.Source.Exec("FLUSH NO_WRITE_TO_BINLOG GENERAL LOGS")
}
