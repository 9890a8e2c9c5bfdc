package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// AgentHost is the host name under which an agent registers, when it fetches the log as a replica does.
const AgentHost = "afterimage"

// replicaWord is what the server's statements call one.
func replicaWord(conn *dbconn.Conn) string {
	if conn.Dialect.MySQLSince(80022) {
		return "REPLICA"
	}
	return "SLAVE"
}

// ReadReplication asks a server what it takes part in.
func ReadReplication(ctx context.Context, conn *dbconn.Conn) (r engine.Replication, err error) {
	rows, err := conn.Rows(ctx, "SHOW GLOBAL VARIABLES WHERE variable_name IN ('rpl_semi_sync_master_enabled', "+
		"'rpl_semi_sync_source_enabled', 'wsrep_on', 'wsrep_provider', 'group_replication_group_name')")
	settings := dbconn.Record{}
	for _, row := range rows {
		settings[row[0]] = row[1]
		if strings.HasPrefix(row[0], "rpl_semi_sync") && row[1] == "ON" {
			r.SemiSync = row[0]
		}
	}
	if err == nil && settings["wsrep_on"] == "ON" && settings["wsrep_provider"] != "none" {
		r.Galera, err = readGalera(ctx, conn)
	}
	if name := settings["group_replication_group_name"]; err == nil && name != "" {
		r.Group, err = readGroup(ctx, conn, name)
	}
	if err == nil {
		r.Channels, err = readChannels(ctx, conn)
	}
	return r, err
}

func readChannels(ctx context.Context, conn *dbconn.Conn) (channels []engine.Channel, err error) {
	query := "SHOW " + replicaWord(conn) + " STATUS"
	if conn.Dialect.MariaDB {
		query = "SHOW ALL SLAVES STATUS"
	}
	records, err := conn.Records(ctx, query)
	if conn.Dialect.MariaDB && dbconn.Denied(err) {
		// It takes a privilege of its own to list them, and none to count those that run.
		var running int
		failure := conn.Scan(ctx, "SELECT variable_value FROM information_schema.global_status "+
			"WHERE variable_name = 'SLAVES_RUNNING'", &running)
		if failure != nil || running == 0 {
			return nil, failure
		}
		return []engine.Channel{
			{Upstream: "a server that only SLAVE MONITOR shows", Receiving: true, Applying: true},
		}, nil
	}
	for _, r := range records {
		name := cmp.Or(r["Channel_Name"], r["Connection_name"])
		if strings.HasPrefix(name, "group_replication_") {
			continue
		}
		channels = append(channels, engine.Channel{
			Name: name,
			Upstream: net.JoinHostPort(cmp.Or(r["Source_Host"], r["Master_Host"]),
				cmp.Or(r["Source_Port"], r["Master_Port"])),
			Receiving: cmp.Or(r["Replica_IO_Running"], r["Slave_IO_Running"]) != "No",
			Applying:  cmp.Or(r["Replica_SQL_Running"], r["Slave_SQL_Running"]) != "No",
		})
	}
	return channels, err
}

// newCluster is the address that makes a node begin a Galera cluster of its own.
const newCluster = "gcomm://"

func readGalera(ctx context.Context, conn *dbconn.Conn) (*engine.Galera, error) {
	var g engine.Galera
	var name, members string
	if err := conn.Scan(ctx, "SELECT @@wsrep_cluster_name, @@wsrep_cluster_address", &g.Name, &g.Address); err != nil {
		return nil, err
	}
	if err := conn.Scan(ctx, "SHOW GLOBAL STATUS LIKE 'wsrep_incoming_addresses'", &name, &members); err != nil {
		return nil, err
	}
	switch nodes := strings.Split(members, ","); {
	case len(nodes) == 1 && members != "":
		g.Address = newCluster // It would find nobody to join.
	case len(nodes) > 1 && g.Address == newCluster: // It began this cluster, and must not begin a second.
		for i, node := range nodes {
			nodes[i] = node[:max(strings.LastIndexByte(node, ':'), 0)]
		}
		g.Address += strings.Join(nodes, ",")
	}
	return &g, nil
}

func readGroup(ctx context.Context, conn *dbconn.Conn, name string) (*engine.Group, error) {
	var members int
	err := conn.Scan(ctx, "SELECT COUNT(*) FROM performance_schema.replication_group_members "+
		"WHERE member_state <> 'OFFLINE'", &members)
	if err != nil || members == 0 {
		return nil, err
	}
	return &engine.Group{Name: name, Alone: members == 1}, nil
}

// hangUpTimeout is how long a server may take to notice that an agent has hung up, which is two of its heartbeats.
const hangUpTimeout = 1500 * time.Millisecond

// readReplicas names those who are fetching the server's log, but for agents. An account that may not see who has
// registered goes by how many agents it is told of.
func readReplicas(ctx context.Context, conn *dbconn.Conn, agents int) (replicas []string, err error) {
	for deadline := time.Now().Add(hangUpTimeout); ; time.Sleep(100 * time.Millisecond) {
		readers, err := conn.Rows(ctx, "SELECT CONCAT(user, '@', host) FROM information_schema.processlist "+
			"WHERE command LIKE 'Binlog Dump%'")
		if err != nil || len(readers) == 0 {
			return nil, err
		}
		registered, err := readRegistered(ctx, conn)
		known := len(registered)
		if dbconn.Denied(err) {
			known = agents
		} else if err != nil {
			return nil, err
		}
		if len(readers) > known && time.Now().Before(deadline) {
			continue
		}
		replicas = nameReplicas(registered)
		if len(readers) > known {
			replicas = append(replicas, fmt.Sprintf("%d among the connections %s",
				len(readers)-known, strings.Join(slices.Concat(readers...), ", ")))
		}
		return replicas, nil
	}
}

// channelCommand words STOP or START for one thread of a channel.
func channelCommand(conn *dbconn.Conn, c engine.Channel, verb, thread string) string {
	if conn.Dialect.MariaDB {
		return fmt.Sprintf("%s SLAVE %s %s", verb, dbconn.Quote(c.Name), thread)
	}
	return fmt.Sprintf("%s %s %s FOR CHANNEL %s", verb, replicaWord(conn), thread, dbconn.Quote(c.Name))
}

// switchChannels stops or starts the threads that were running when the channels were read.
func switchChannels(ctx context.Context, conn *dbconn.Conn, verb string, channels []engine.Channel) error {
	for _, c := range channels {
		var statements []string
		if c.Applying {
			statements = append(statements, channelCommand(conn, c, verb, "SQL_THREAD"))
		}
		if c.Receiving {
			statements = append(statements, channelCommand(conn, c, verb, "IO_THREAD"))
		}
		if err := run(ctx, conn, statements...); err != nil {
			return fmt.Errorf("%s the replication from %s: %w", strings.ToLower(verb), c.Upstream, err)
		}
	}
	return nil
}

// stoppedSince returns the threads that were running, and are not. An account that could not stop one cannot start it.
func stoppedSince(before, now []engine.Channel) (stopped []engine.Channel) {
	for _, c := range now {
		if i := slices.IndexFunc(before, func(was engine.Channel) bool { return was.Name == c.Name }); i >= 0 {
			c.Receiving, c.Applying = before[i].Receiving && !c.Receiving, before[i].Applying && !c.Applying
			stopped = append(stopped, c)
		}
	}
	return stopped
}

// leaveCluster is for a server that is read-only. It can still be read afterwards.
func leaveCluster(ctx context.Context, conn *dbconn.Conn, r engine.Replication) (err error) {
	if r.Galera != nil {
		err = run(ctx, conn, "SET GLOBAL wsrep_cluster_address = ''", "SET GLOBAL wsrep_on = OFF", "SET wsrep_on = OFF")
	} else if r.Group != nil {
		err = conn.Exec(ctx, "STOP GROUP_REPLICATION")
	}
	if err != nil {
		return fmt.Errorf("take it out of its cluster: %w", err)
	}
	return nil
}

// rejoinCluster undoes leaveCluster, if that has been done.
func rejoinCluster(ctx context.Context, conn *dbconn.Conn, before, now engine.Replication) (err error) {
	switch {
	case before.Galera != nil && (now.Galera == nil || now.Galera.Address == ""):
		err = run(ctx, conn, "SET GLOBAL wsrep_on = ON", "SET GLOBAL wsrep_cluster_address = "+
			dbconn.Quote(before.Galera.Address))
	case before.Group != nil && now.Group == nil:
		bootstrap := "SET GLOBAL group_replication_bootstrap_group = "
		err = run(ctx, conn, fmt.Sprint(bootstrap, before.Group.Alone), "START GROUP_REPLICATION")
		err = cmp.Or(err, conn.Exec(ctx, bootstrap+"OFF")) // Left on, it would begin a second group one day.
	}
	if err != nil {
		return fmt.Errorf("bring it back into its cluster: %w", err)
	}
	return nil
}

// checkReplication names each part of a server's own replication.
func checkReplication(role string, server engine.ServerSettings) (checks []checkup.Check) {
	add := func(finding, remedy string) {
		checks = append(checks, checkup.Failed("replication", "the "+role+" "+finding, remedy))
	}
	for _, replica := range server.Replicas {
		add("has a replica of its own ("+replica+"), which does not have the source's GTIDs from it",
			"have that replica follow the source or the mirror, or stop it")
	}
	r := server.ReadOnlyState.Replication
	for _, c := range r.Channels {
		add(fmt.Sprintf("is a replica of the upstream server %s (channel %q), which a failover does not move",
			c.Upstream, c.Name),
			"remove that channel, with STOP REPLICA and RESET REPLICA ALL (or SLAVE), "+
				"and set it up on the new primary afterwards")
	}
	if r.SemiSync != "" {
		add("has semi-sync replication on ("+r.SemiSync+"), which a failover does not carry over",
			"set "+r.SemiSync+" = OFF there, and turn it on at the new primary once that has a replica")
	}
	const leave = "take it out of the cluster, or stop all writes to the other nodes"
	if r.Galera != nil {
		add(fmt.Sprintf("is a node of the Galera cluster %q, whose other nodes no fence reaches", r.Galera.Name), leave)
	}
	if r.Group != nil {
		add("is a member of the Group Replication group "+r.Group.Name+", whose other members no fence reaches", leave)
	}
	return checks
}

// CheckReplication returns a failed check for each part of the two servers' own replication, but for the source's
// replicas, which a switchover waits for.
func (Checks) CheckReplication(source, standby engine.ServerSettings) []checkup.Check {
	source.Replicas = nil
	if source.Synced { // The standby has the same settings file, for its turn.
		standby.ReadOnlyState.Replication.SemiSync = ""
	}
	return append(checkReplication("source", source), checkReplication("standby", standby)...)
}
