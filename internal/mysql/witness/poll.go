package witness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// No query spells out a word that makes a line of the connection log suspect.
const (
	changeCountQuery = "SELECT count_star FROM performance_schema.events_statements_summary_global_by_event_name " +
		"WHERE event_name = 'statement/com/Change user'"
	setTimeQuery = "SELECT set_time FROM performance_schema.variables_info WHERE variable_name LIKE " +
		"'pseudo_thread%'"
	// The last column is true of a statement that no function or trigger may hold.
	mariaSessions = "SELECT id, user, host, command, state, query_id, " +
		"state = 'User sleep' AND info RLIKE '^(?i)select +sleep *[(][0-9. ]+[)] *;?$' " +
		"FROM information_schema.processlist"
	// Only a client's own connection has a type. The user of any other is a definer, or none.
	mysqlSessions = "SELECT processlist_id, processlist_user, processlist_host, " +
		"IF(name = 'thread/sql/event_scheduler', 'Daemon', processlist_command), " +
		"processlist_state, %s, connection_type IS NOT NULL FROM performance_schema.threads t WHERE processlist_id " +
		"IS NOT NULL"
)

// client is who is behind a connection. The zero client is unknown.
type client struct{ user, host, program string }

// sighting is one connection in one poll.
type sighting struct {
	id uint64
	// stamp moves with each statement, if those are counted.
	stamp   uint64
	counted bool
	// resting says that the connection is idle, or in SLEEP().
	idle, resting bool
	// harmless says that it changes nothing: it is the agent's, or a replica's.
	harmless bool
	client   *client
}

// poll is one look at the server. The sessions are read first, then the counters, then the log's end.
type poll struct {
	// sessions are in the order of their ids. They are nil if they cannot be seen.
	sessions []sighting
	// firstQuery and lastQuery are ids of the poll's own queries, from before and after the sessions were read.
	firstQuery, lastQuery uint64
	lastConnection        uint64
	// changes moves with each change of user. On MariaDB it also moves with each
	// command after which a session shows another's query id, such as a ping.
	changes             uint64
	sets, calls, resets uint64
	setTime             string
	// No connection after lastSetter has set pseudo_thread_id, and none after lastCaller has called a procedure.
	lastSetter, lastCaller uint64
	logEnd                 stream.Position
}

func (p *poll) find(id uint64) (sighting, bool) {
	i, found := slices.BinarySearchFunc(p.sessions, id, func(s sighting, id uint64) int {
		return cmp.Compare(s.id, id)
	})
	if !found {
		return sighting{}, false
	}
	return p.sessions[i], true
}

func (p *poller) take(ctx context.Context) (err error) {
	var rows [][]string
	if p.can.sessions {
		if rows, err = p.conn.Rows(ctx, p.sessionsQuery()); err != nil {
			return err
		}
	}
	next, last := &poll{}, p.history.back(0)
	if err := p.count(ctx, next, last, rows); err != nil {
		return err
	}
	if next.logEnd, err = p.source.Position(ctx); err != nil {
		return err
	}
	// This is the dearest question, and matters only to a transaction.
	if p.can.setTime && next.logEnd != last.logEnd {
		if err := p.readSetTime(ctx, next); err != nil {
			return err
		}
	}
	if next.resets != last.resets || next.logEnd.Before(last.logEnd) {
		p.history.forget() // The same positions are now other transactions.
	}
	// A change of user is counted as it begins, which may have been before the last poll's counters.
	steady := len(p.history.polls) >= 2 && next.changes == p.history.back(1).changes
	var fresh []sighting
	for _, row := range rows {
		s, shown := p.sight(row, next)
		before, _ := last.find(s.id)
		switch known := before.client; {
		case known != nil &&
			(steady && shown == nil || shown != nil && known.user == shown.user && known.host == shown.host):
			s.client = known
		case shown != nil:
			s.client = shown
			fresh = append(fresh, s)
		}
		next.sessions = append(next.sessions, s)
	}
	next.sessions = p.addOwn(next.sessions, p.history.back(1).lastConnection)
	slices.SortFunc(next.sessions, func(a, b sighting) int { return cmp.Compare(a.id, b.id) })
	if err := p.readPrograms(ctx, fresh); err != nil {
		return err
	}
	p.history.add(next)
	return nil
}

func (p *poller) sessionsQuery() string {
	const last = "(SELECT MAX(%s) FROM performance_schema.events_statements_current s WHERE s.thread_id = t.thread_id)"
	switch {
	case p.conn.Dialect.MariaDB:
		return mariaSessions
	case p.can.statementIDs:
		return fmt.Sprintf(mysqlSessions, fmt.Sprintf(last, "statement_id"))
	case p.can.statements: // These tables have no index here, so a subquery would read one for each session.
		return strings.Replace(fmt.Sprintf(mysqlSessions, "last"), " WHERE",
			" LEFT JOIN (SELECT thread_id, MAX(event_id) last "+
				"FROM performance_schema.events_statements_current GROUP BY thread_id) s USING (thread_id) WHERE", 1)
	}
	return fmt.Sprintf(mysqlSessions, "0")
}

// sight reads one row of the sessions. It returns the client only if the row is sure to show who logged in.
func (p *poller) sight(row []string, into *poll) (sighting, *client) {
	user, host, command, state, marked := row[1], row[2], row[3], row[4], row[6] == "1"
	s := sighting{id: number(row[0]), stamp: number(row[5]), idle: command == "Sleep"}
	s.counted = s.stamp != 0 || p.conn.Dialect.MariaDB
	s.resting = s.idle || state == "User sleep"
	s.harmless = command == "Daemon" || strings.HasPrefix(command, "Binlog Dump") || p.isOwn(s.id)
	sure := marked && command != "Connect" && command != "Change user"
	if p.conn.Dialect.MariaDB {
		// Inside a routine or a trigger, MariaDB shows the definer.
		sure = s.idle || marked && command == "Query" && s.id > into.lastCaller
		if colon := strings.LastIndexByte(host, ':'); colon >= 0 {
			host = host[:colon]
		}
		if s.id == p.conn.ID {
			into.firstQuery = s.stamp
		}
	}
	if !sure || user == "" || user == "unauthenticated user" || user == "system user" {
		return s, nil
	}
	return s, &client{user: user, host: host}
}

func (p *poller) count(ctx context.Context, next, last *poll, sessions [][]string) error {
	status, err := p.status(ctx)
	if err != nil {
		return err
	}
	// Not every release of 5.7 need count ahead.
	p.countsAhead = p.countsAhead && !slices.ContainsFunc(sessions, func(row []string) bool {
		return number(row[0]) >= status["connections"]
	})
	if p.countsAhead {
		status["connections"]--
	}
	next.lastQuery = status["queries"]
	next.lastConnection = status["connections"]
	next.changes = status["com_admin_commands"]
	next.sets, next.calls, next.resets = status["com_set_option"], status["com_call_procedure"], status["com_reset"]
	next.setTime, next.lastSetter, next.lastCaller = last.setTime, last.lastSetter, last.lastCaller
	if next.calls != last.calls {
		next.lastCaller = next.lastConnection
	}
	if p.can.changeCount {
		if err := p.conn.Scan(ctx, changeCountQuery, &next.changes); err != nil {
			return err
		}
	}
	if p.conn.Dialect.MariaDB { // SET STATEMENT is counted nowhere.
		next.changes, next.lastSetter = next.changes+status["com_show_status"], ^uint64(0)
	} else if !p.can.setTime && next.sets != last.sets {
		next.lastSetter = next.lastConnection
	}
	return nil
}

// readSetTime finds out whether any session has set pseudo_thread_id since the last time.
func (p *poller) readSetTime(ctx context.Context, next *poll) error {
	rows, err := p.conn.Rows(ctx, setTimeQuery)
	if err != nil || len(rows) == 0 || rows[0][0] == next.setTime {
		return err
	}
	status, err := p.status(ctx) // The setter may have connected after the counters were read.
	next.setTime, next.lastSetter = rows[0][0], status["connections"]
	return err
}

func (p *poller) readPrograms(ctx context.Context, fresh []sighting) error {
	fresh = slices.DeleteFunc(fresh, func(s sighting) bool { return s.harmless })
	if len(fresh) == 0 || !p.can.programs {
		return nil
	}
	ids, clients := make([]string, len(fresh)), map[uint64]*client{}
	for i, s := range fresh {
		ids[i], clients[s.id] = fmt.Sprint(s.id), s.client
	}
	rows, err := p.conn.Rows(ctx,
		"SELECT processlist_id, LEFT(attr_value, 64) FROM performance_schema.session_connect_attrs "+
			"WHERE attr_name = 'program_name' AND processlist_id IN ("+strings.Join(ids, ",")+")")
	for _, row := range rows {
		if c := clients[number(row[0])]; c != nil {
			c.program = row[1]
		}
	}
	return err
}

// statementOwners returns the connections that ran recent statements, by the statements' ids. It
// is asked only where it can tell more than the log's thread ids do.
func (p *poller) statementOwners(ctx context.Context) map[uint64]uint64 {
	if p.conn == nil || !p.can.statementIDs || p.history.back(0).lastSetter == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	rows, err := p.conn.Rows(ctx,
		"SELECT statement_id, processlist_id FROM performance_schema.events_statements_history "+
			"JOIN performance_schema.threads USING (thread_id) WHERE processlist_id IS NOT NULL")
	if err != nil {
		p.fail(err)
	}
	owners := make(map[uint64]uint64, len(rows))
	for _, row := range rows {
		owners[number(row[0])] = number(row[1])
	}
	return owners
}
