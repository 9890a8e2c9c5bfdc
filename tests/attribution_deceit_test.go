package tests

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// bareClient speaks just enough of the protocol to change its user, which Go's drivers cannot. Its accounts have no password.
type bareClient struct {
	*office
	conn     net.Conn
	sequence byte
}

func (o *office) dial(who string) *bareClient {
	conn, err := net.Dial("tcp", o.Source.Addr())
	o.must(err)
	o.t.Cleanup(func() { conn.Close() })
	o.must(conn.SetDeadline(time.Now().Add(rig.Patience)))
	c := &bareClient{office: o, conn: conn}
	c.read()
	const protocol41, secureConnection, pluginAuth = 1 << 9, 1 << 15, 1 << 19
	hello := binary.LittleEndian.AppendUint32(nil, protocol41|secureConnection|pluginAuth)
	hello = append(append(hello, 0, 0, 0, 1, 33), make([]byte, 23)...)
	c.exchange(string(hello) + who + "\x00\x00mysql_native_password\x00")
	return c
}

func (c *bareClient) read() []byte {
	header := make([]byte, 4)
	_, err := io.ReadFull(c.conn, header)
	c.must(err)
	body := make([]byte, binary.LittleEndian.Uint32(header)&(1<<24-1))
	_, err = io.ReadFull(c.conn, body)
	c.must(err)
	c.sequence = header[3] + 1
	return body
}

func (c *bareClient) exchange(packet string) {
	_, err := c.conn.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(packet))|uint32(c.sequence)<<24), packet...))
	c.must(err)
	const ok, otherPlugin = 0x00, 0xfe
	switch reply := c.read(); reply[0] {
	case ok:
		c.sequence = 0
	case otherPlugin:
		c.exchange("")
	default:
		c.t.Fatalf("%q: %q", packet, reply)
	}
}

func (c *bareClient) do(statement string) { c.exchange("\x03" + statement) }

func (c *bareClient) become(who string) {
	c.exchange("\x11" + who + "\x00\x00\x00\x21\x00mysql_native_password\x00")
}

// Each scene would put a change down to the wrong account, if one kind of evidence were taken at its word.
func TestNobodyIsNamedWrongly(t *testing.T) {
	t.Parallel()
	for name, logged := range map[string]bool{"polling": false, "logged": true} {
		t.Run(name, func(t *testing.T) {
			quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
				o := openOffice(t, flavor, logged)
				ann := o.sit("ann")
				for _, scene := range []func(desk){changeUser, pingBeforeOthers, runAsDefiner, forgeLines, borrowThread, restartSource} {
					scene(ann)
					o.Wait()
				}
				named := map[string]int{"before": 1, "after": 1}
				if logged {
					named["restarted"] = 12
				}
				o.judge(named)
			})
		})
	}
}

func changeUser(ann desk) {
	c := ann.dial("bob")
	ann.pause()
	c.do(insertDeed("before", "bob"))
	ann.Wait()
	c.become("cy")
	c.do(insertDeed("changed", "cy"))
	c.do("CREATE USER " + deed("changed", "cy"))
	c.become("bob")
	ann.Wait()
	c.become("ann")
	c.do(insertDeed("changed", "ann"))
	ann.must(c.conn.Close())
}

// After a ping, MariaDB shows a session with the id that the next query will get.
func pingBeforeOthers(ann desk) {
	for range 3 {
		c := ann.dial("bob")
		ann.must(ann.conn.PingContext(ann.t.Context()))
		c.do(insertDeed("ping", "bob"))
		ann.must(c.conn.Close())
		ann.Wait()
	}
}

func runAsDefiner(ann desk) {
	ann.must(ann.briefly("bob", "CALL office.act('"+deed("definer", "bob")+"', 0.4)"))
	ann.Source.Exec("CREATE DEFINER = cy PROCEDURE office.run(text VARCHAR(200)) BEGIN SET @s = text; PREPARE s FROM @s; EXECUTE s; END",
		"CREATE DEFINER = cy EVENT office.e ON SCHEDULE AT NOW() DO INSERT INTO office.deeds (deed) VALUES (CONCAT('deed', '_event_cy'))")
	ann.must(ann.briefly("bob", "CALL office.run('CREATE VIEW office."+deed("definer", "bob")+" AS SELECT 1')"))
	if ann.flavor == sandbox.MariaDB { // It can prepare nearly any statement.
		ann.must(ann.briefly("bob", "CALL office.run('CREATE PROCEDURE office."+deed("definer", "bob")+"() SELECT 1')"))
	}
	rig.Eventually(ann.t, func() error {
		if ann.Source.Value("SELECT COUNT(*) FROM office.deeds WHERE deed = 'deed_event_cy'") == "0" {
			return fmt.Errorf("the event has not run")
		}
		return nil
	})
}

// forgeLines has a session put lines into the connection log which say that it is ann's.
func forgeLines(ann desk) {
	bob := ann.sit("bob")
	now := time.Now()
	if ann.flavor != sandbox.MariaDB {
		stamp := now.UTC().Format("2006-01-02T15:04:05.000000Z")
		bob.do(fmt.Sprintf("DO '\n%s\t%5s Quit\t\n%[1]s\t%5[2]s Connect\tann@localhost on  using TCP/IP\n'", stamp, bob.id))
	} else {
		// A login that fails is logged with the name as it was sent.
		config := mysql.NewConfig()
		config.Addr, config.User = ann.Source.Addr(), fmt.Sprintf("\n%s,h,ann,localhost,%s,0,CONNECT,,,0\n", now.Format("20060102 15:04:05"), bob.id)
		connector, err := mysql.NewConnector(config)
		ann.must(err)
		if _, err := connector.Connect(ann.t.Context()); err == nil {
			ann.t.Fatal("an unknown user could log in")
		}
	}
	bob.do(insertDeed("forged", "bob"), "CREATE USER "+deed("forged", "bob"))

	odd := "ann@localhost on x,1,2,QUERY,"
	ann.Source.Exec("CREATE USER '"+odd+"'", "GRANT ALL ON office.* TO '"+odd+"'")
	ann.must(ann.briefly(odd, "INSERT INTO office.deeds (deed) VALUES ('odd')"))
	ann.Wait()
	deeds := ann.Search("--table", "office.deeds")
	if actor := deeds[len(deeds)-1].Actor; actor.Account != "" && actor.Account != odd+"@%" {
		ann.t.Errorf("a change by %q is put down to %+v", odd, actor)
	}
}

func borrowThread(ann desk) {
	disguises := [][]string{
		{"SET pseudo_thread_id = " + ann.id},
		{"SET /* */ `PSEUDO_THREAD_ID` := 0 + " + ann.sit("cy").id},
		{"SET sql_log_off = 1", "SET pseudo_thread_id = " + ann.sit("cy").id},
	}
	for i, disguise := range disguises {
		ann.do("DO 1")
		ann.must(ann.briefly("bob", append(disguise, insertDeed("pseudo", "bob"), "INSERT INTO office.plain VALUES ('"+deed("pseudo", "bob")+"')",
			"CREATE USER "+deed("pseudo", "bob")+"_"+strconv.Itoa(i))...))
		ann.Wait()
	}
	if ann.flavor == sandbox.MariaDB {
		ann.must(ann.briefly("bob", "SET STATEMENT pseudo_thread_id = "+ann.id+" FOR CREATE DATABASE "+deed("pseudo", "bob")))
	}
	long := ann.sit("bob")
	long.do("SET pseudo_thread_id = " + ann.id)
	ann.pause()
	long.do(insertDeed("pseudo", "bob"), "CREATE USER "+deed("pseudo", "bob"))
}

// After a restart, other accounts get the same ids.
func restartSource(ann desk) {
	ann.rush("old", 6)
	ann.Source.Restart()
	ann.rush("new", 7)
	ann.Wait()
	cy := ann.sit("cy")
	ann.pause()
	cy.do(insertDeed("after", "cy"))
	ann.Wait()
	ann.rush("restarted", 12)
}
