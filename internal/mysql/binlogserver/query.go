package binlogserver

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

const (
	mostVariables = 64
	// mostItems bounds the expressions in a statement, and deepest the functions within one.
	mostItems = 64
	deepest   = 4
)

var (
	systemVariable = regexp.MustCompile(`(?i)^@@(?:global\.|session\.|local\.)?(\w+)$`)
	userVariable   = regexp.MustCompile(`^@(\w+)$`)
	assignment     = regexp.MustCompile(`(?s)^@(\w+)\s*:?=\s*(.*)$`)
	call           = regexp.MustCompile(`(?s)^(\w+)\s*\((.*)\)$`)
	number         = regexp.MustCompile(`^-?[0-9.]+$`)
	aliased        = regexp.MustCompile("(?is)^(.*\\S)\\s+AS\\s+[`'\"]?(\\w+)[`'\"]?$")
)

var errUnsupported = failf(mysql.ER_NOT_SUPPORTED_YET,
	"this is an afterimage mirror, which serves a binary log and has no tables; ask the primary or a replica")

func parse(text string) sqltext.Parser { return sqltext.NewParser(text, sqltext.Dialect{}) }

// items returns the rest of a statement up to a LIMIT, split at its commas.
func items(text string, p *sqltext.Parser) (all []string, err error) {
	for more := !p.Done(); more; more = p.Accept(",") {
		start, end := p.Start, len(text)
		if p.SkipTo(",", "LIMIT") || p.Is(";") {
			end = p.Start
		}
		if len(all) == mostItems {
			return nil, errUnsupported
		}
		all = append(all, strings.TrimSpace(text[min(start, end):end]))
	}
	return all, nil
}

// answer knows the statements with which replicas and other readers of a log prepare.
func (s *session) answer(ctx context.Context, text string) (err error) {
	var result table
	switch p := parse(text); {
	case p.Accept("SET"):
		err = s.set(ctx, text, &p)
	case p.AcceptAny("COMMIT", "ROLLBACK"):
	case p.Accept("SELECT"):
		result, err = s.selectValues(ctx, text, &p)
	case p.Accept("SHOW"):
		result, err = s.show(ctx, &p)
	default:
		err = errUnsupported
	}
	switch {
	case err != nil:
		return err
	case result.columns == nil:
		return s.packets.writeOK("")
	}
	return s.packets.writeTable(result)
}

// set keeps a user's variables. The settings of a session mean nothing here, and are accepted.
func (s *session) set(ctx context.Context, text string, p *sqltext.Parser) error {
	if p.AcceptAny("GLOBAL", "PERSIST", "PERSIST_ONLY", "PASSWORD") {
		return errUnsupported
	}
	all, err := items(text, p)
	for _, item := range all {
		match := assignment.FindStringSubmatch(item)
		if match == nil {
			continue
		}
		value, err := s.evaluate(ctx, match[2], deepest)
		if err != nil {
			return err
		}
		name := strings.ToLower(match[1])
		delete(s.variables, name)
		if len(s.variables) == mostVariables || value != nil && len(*value)+len(name) > largestLogin {
			return failf(mysql.ER_OUT_OF_RESOURCES, "the session has too many variables, or too long a one")
		}
		if value != nil {
			s.variables[strings.Clone(name)] = strings.Clone(*value)
		}
	}
	return err
}

func (s *session) selectValues(ctx context.Context, text string, p *sqltext.Parser) (table, error) {
	all, err := items(text, p)
	if len(all) == 0 {
		return table{}, errUnsupported
	}
	result := table{rows: make([][]*string, 1)}
	for _, item := range all {
		name := item
		if match := aliased.FindStringSubmatch(item); match != nil {
			item, name = match[1], match[2]
		}
		value, err := s.evaluate(ctx, item, deepest)
		if err != nil {
			return result, err
		}
		result.columns, result.rows[0] = append(result.columns, name), append(result.rows[0], value)
	}
	return result, err
}

// evaluate returns nil for NULL.
func (s *session) evaluate(ctx context.Context, text string, depth int) (*string, error) {
	if match := systemVariable.FindStringSubmatch(text); match != nil {
		value, err := s.source.variable(ctx, strings.ToLower(match[1]))
		return &value, err
	}
	if match := userVariable.FindStringSubmatch(text); match != nil {
		if value, has := s.variables[strings.ToLower(match[1])]; has {
			return &value, nil
		}
		return nil, nil
	}
	if match := call.FindStringSubmatch(text); match != nil && depth > 0 {
		p := parse(match[2])
		arguments, err := items(match[2], &p)
		for i := 0; i < len(arguments) && err == nil; i++ {
			var value *string
			if value, err = s.evaluate(ctx, arguments[i], depth-1); value == nil {
				return nil, err
			}
			arguments[i] = *value
		}
		if err != nil {
			return nil, err
		}
		return s.call(ctx, strings.ToUpper(match[1]), arguments)
	}
	switch p := parse(text); {
	case number.MatchString(text):
		return &text, nil
	case p.Accept("NULL") && p.Done():
		return nil, nil
	case p.Kind == sqltext.String:
		if value, whole := p.Value(); whole && p.Done() {
			return &value, nil
		}
	}
	return nil, errUnsupported
}

func (s *session) call(ctx context.Context, function string, arguments []string) (*string, error) {
	switch fmt.Sprint(function, "/", len(arguments)) {
	case "UNIX_TIMESTAMP/0":
		return new(strconv.FormatInt(time.Now().Unix(), 10)), nil
	case "VERSION/0":
		return new(versionOf(s.source.format())), nil
	case "USER/0", "CURRENT_USER/0":
		return new(s.caller.Name + "@" + s.caller.Address), nil
	case "DATABASE/0":
		return nil, nil
	case "GTID_SUBTRACT/2":
		var sets [2]gtidSet
		for i := range sets {
			if err := sets[i].addAll(engine.GTIDs{Set: arguments[i]}); err != nil {
				return nil, failf(mysql.ER_MALFORMED_GTID_SET_SPECIFICATION, "%.200v", err)
			}
		}
		return new(sets[0].minus(sets[1]).String()), nil
	case "BINLOG_GTID_POS/2":
		return s.source.gtidPosition(ctx, arguments[0]+":"+arguments[1])
	}
	return nil, errUnsupported
}

// gtidPosition is MariaDB's BINLOG_GTID_POS, by which a replica that goes by position learns its GTIDs.
func (s *Source) gtidPosition(ctx context.Context, text string) (*string, error) {
	log, _ := s.watch()
	named, unreadable := stream.ParsePosition(text)
	if unreadable != nil || log.committed.IsZero() {
		return nil, nil //nolint:nilerr // A server answers NULL.
	}
	at, ours := log.place(named)
	if !ours || s.checkPlace(log, at) != nil {
		return nil, nil //nolint:nilerr // The request for the log says why.
	}
	executed, listed, err := s.before(log, log.FileFrom(at).End)
	if err != nil || !listed {
		return nil, err
	}
	t, err := s.tallyUpTo(ctx, at)
	return new(executed.plus(t.gtids).position().String()), err
}

func (s *session) show(ctx context.Context, p *sqltext.Parser) (t table, err error) {
	p.AcceptAny("GLOBAL", "SESSION")
	log, _ := s.source.watch()
	switch {
	case p.Accept("VARIABLES"):
		return s.showVariables(ctx, p)
	case p.Accept("BINARY", "LOGS"), p.Accept("MASTER", "LOGS"):
		t.columns = []string{"Log_name", "File_size"}
		for end := range log.backward() {
			t.add(log.name(end), strconv.FormatInt(end.Offset, 10))
		}
		slices.Reverse(t.rows)
	case p.Accept("MASTER", "STATUS"), p.Accept("BINLOG", "STATUS"), p.Accept("BINARY", "LOG", "STATUS"):
		return s.source.logStatus(ctx, log)
	case p.Accept("GRANTS"):
		t.columns = []string{"Grants"}
		t.add("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO CURRENT_USER")
	case p.Accept("WARNINGS"):
		t.columns = []string{"Level", "Code", "Message"}
	default:
		err = errUnsupported
	}
	return t, err
}

func (s *Source) logStatus(ctx context.Context, log history) (t table, err error) {
	t.columns = []string{"File", "Position", "Binlog_Do_DB", "Binlog_Ignore_DB", "Executed_Gtid_Set"}
	for end := range log.backward() {
		if end.Offset == 0 {
			continue
		}
		executed, err := s.executed(ctx, log, end)
		t.add(log.name(end), strconv.FormatInt(end.Offset, 10), "", "", executed.mySQL.String())
		return t, err
	}
	return t, nil
}

// showVariables takes LIKE and a pattern, or a WHERE that lists names.
func (s *session) showVariables(ctx context.Context, p *sqltext.Parser) (table, error) {
	var patterns []string
	for ; !p.Done(); p.Skip() {
		for p.Accept("(") || p.Kind == sqltext.String {
			if p.Kind != sqltext.String {
				continue
			}
			pattern, whole := p.Value()
			if !whole || len(patterns) == mostItems {
				return table{}, errUnsupported
			}
			patterns = append(patterns, strings.NewReplacer(`\\`, "", "%", ".*").Replace(regexp.QuoteMeta(pattern)))
		}
	}
	if patterns == nil {
		patterns = []string{".*"}
	}
	wanted, err := regexp.Compile("(?i)^(?:" + strings.Join(patterns, "|") + ")$")
	if err != nil {
		return table{}, errUnsupported
	}
	t := table{columns: []string{"Variable_name", "Value"}}
	for _, name := range variableNames() {
		if !wanted.MatchString(name) {
			continue
		}
		value, err := s.source.variable(ctx, name)
		if err == nil {
			t.add(name, value)
		} else if !isUnknownVariable(err) {
			return t, err
		}
	}
	return t, nil
}
