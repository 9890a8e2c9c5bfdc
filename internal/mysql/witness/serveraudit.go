package witness

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const (
	auditTime = "20060102 15:04:05"
	// cutText is about where server_audit, by default, cuts a statement short.
	cutText      = 900
	mostOpenings = 8
)

var auditOps = []string{
	"QUERY", "QUERY_DDL", "QUERY_DML", "QUERY_DML_NO_SELECT", "QUERY_DCL", "READ", "WRITE", "CREATE", "ALTER", "DROP",
	"RENAME",
	"CONNECT", "DISCONNECT", "FAILED_CONNECT", "PROXY_CONNECT", "CHANGEUSER",
}

var unescape = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\n`, "\n", `\r`, "\r", `\t`, "\t", `\b`, "\b", `\f`, "\f")

// auditLog reads MariaDB's server_audit: "TIME,SERVER,USER,HOST,CONNECTION,QUERY,OP,DATABASE,OBJECT,CODE".
// From 12.0 on, the host of a TCP connection is followed by a colon and its port.
type auditLog struct {
	suspicion
	// zone is the server's offset from UTC in seconds, as its lines have local time.
	zone int64
	// ports says that the server is known to write them.
	ports bool
	// parsed is the last time as it was written, and seconds what it came to.
	parsed  []byte
	seconds int64
}

// auditFields is one way to split a line.
type auditFields struct {
	who, rest         []byte
	connection, query uint64
	op                string
}

// entry returns the time of a line, or zero if it has none.
func (a *auditLog) entry(text []byte) int64 {
	when := a.timeOf(text)
	if when != 0 {
		_, text, _ = bytes.Cut(text[len(auditTime)+1:], []byte(","))
	}
	f, found := splitAudit(text)
	if !found {
		return 0
	}
	if when == 0 { // A name with a newline in it has torn the line, so its account is lost.
		a.doubt(f, a.seconds-a.zone)
		return 0
	}
	// Names are not escaped. A second way to split the line means that one of them imitates the fields.
	for other, found := splitAudit(f.rest); found; other, found = splitAudit(other.rest) {
		current := a.logins.get(other.connection)
		if other.op == "CONNECT" || other.op == "CHANGEUSER" || current == nil || current.User == "" {
			a.doubt(other, when)
			a.doubt(f, when)
		}
	}
	a.take(f, when)
	return when
}

func (a *auditLog) doubt(f auditFields, when int64) {
	if f.query != 0 {
		a.claim(f.query, nil, when)
	} else if f.op != "DISCONNECT" && f.op != "FAILED_CONNECT" {
		a.enter(login{ID: f.connection, stamp: stamp{Time: when}})
	}
}

func (a *auditLog) take(f auditFields, when int64) {
	comma := bytes.LastIndexByte(f.who, ',')
	user, host := f.who[:max(comma, 0)], a.withoutPort(f.who[comma+1:])
	current := a.logins.get(f.connection)
	switch f.op {
	case "CONNECT":
		// No connection logs in twice. One of the two lines is false, unless the server has restarted.
		a.enter(login{ID: f.connection, stamp: stamp{Time: when}, User: string(user), Host: string(host)})
	case "CHANGEUSER", "PROXY_CONNECT": // After these, lines may still show the earlier account.
		a.enter(login{ID: f.connection, stamp: stamp{Time: when}})
	case "DISCONNECT", "FAILED_CONNECT":
		if current != nil {
			current.Ended = true
		}
	default:
		statement := f.op[0] == 'Q' // A table's line may name a definer.
		switch {
		case !statement:
		case current == nil || current.Ended || current.Presumed && current.User == "":
			a.presume(f.connection, when).setAccount(user, host)
		case current.User != "" && (current.User != string(user) || current.Host != string(host)):
			a.enter(login{ID: f.connection, stamp: stamp{Time: when}})
		}
		if current == nil || current.Ended {
			a.presume(f.connection, when)
		}
		by := a.active(f.connection, when)
		if f.query != 0 {
			a.claim(f.query, by, when)
		}
		if len(by.openings) < mostOpenings && !slices.Contains(by.openings, f.query) {
			by.openings = append(by.openings, f.query)
		}
		if statement {
			a.takeStatement(by, when, f.rest)
		}
	}
}

// withoutPort goes by the form where it can, since MariaDB Enterprise has had ports in earlier releases.
func (a *auditLog) withoutPort(host []byte) []byte {
	colon := bytes.LastIndexByte(host, ':')
	if colon < 0 {
		return host
	}
	// An IPv6 address has no brackets, so a port of up to four digits can pass for a part of it.
	before := host[:colon]
	if isIP(host) && (!a.ports || !isIP(before) || len(bytes.TrimLeft(host[colon+1:], "0123456789")) > 0) {
		return host
	}
	return before
}

func isIP(text []byte) bool {
	_, err := netip.ParseAddr(string(text))
	return err == nil
}

// presume returns the login of a connection that is older than the log.
func (a *auditLog) presume(id uint64, when int64) *login {
	if current := a.logins.get(id); current != nil && !current.Ended {
		return current
	}
	return a.enter(login{ID: id, stamp: stamp{Time: when}, Presumed: true, Unwatched: true})
}

func (l *login) setAccount(user, host []byte) { l.User, l.Host = string(user), string(host) }

func (a *auditLog) takeStatement(by *login, when int64, rest []byte) {
	_, text, _ := bytes.Cut(rest, []byte(",'"))
	succeeded := bytes.HasSuffix(text, []byte("',0"))
	if end := bytes.LastIndex(text, []byte("',")); end >= 0 {
		text = text[:end]
	}
	if mayBeSet(text) || hasPrefixFold(text, "do 0") {
		plain := []byte(unescape.Replace(string(text)))
		if a.sets.signer != "" && a.sets.signer.HasSigned(by.ID, plain) {
			return
		}
		if succeeded {
			a.sets.begin(by, when, plain)
			a.sets.finish()
		}
	}
	a.statements++
	a.noteUnwatched(by, when, text)
	starts := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return hasPrefixFold(text, word) })
	}
	if starts("begin", "start ", "commit", "rollback", "set autocommit") {
		by.openings = slices.Delete(by.openings, 0, max(len(by.openings)-mostOpenings/4, 0))
	}
	// This log has no other switch for a session, but it shows neither the end of a long text nor one that is computed.
	if mentions(text)&mentionsThread != 0 {
		a.statement(by, when, text)
	} else if len(text) > cutText && starts("set", "/*", "#", "--", " ", `\`) ||
		starts("execute immediate", "prepare") && !bytes.HasSuffix(text, []byte(`\'`)) {
		a.hide(by)
	}
}

func (a *auditLog) timeOf(text []byte) int64 {
	if len(text) <= len(auditTime) || text[len(auditTime)] != ',' {
		return 0
	}
	if written := text[:len(auditTime)]; !bytes.Equal(written, a.parsed) {
		moment, err := time.Parse(auditTime, string(written))
		if err != nil {
			return 0
		}
		a.parsed, a.seconds = append(a.parsed[:0], written...), moment.Unix()
	}
	return a.seconds - a.zone
}

// splitAudit finds the first ",CONNECTION,QUERY,OP,".
func splitAudit(text []byte) (f auditFields, found bool) {
	for at := 0; ; at++ {
		next := bytes.IndexByte(text[at:], ',')
		if next < 0 {
			return f, false
		}
		at += next
		connection, rest, ok := cutNumber(text[at+1:])
		if !ok {
			continue
		}
		query, rest, ok := cutNumber(rest)
		op, rest, _ := bytes.Cut(rest, []byte(","))
		if i := slices.IndexFunc(auditOps, func(known string) bool { return known == string(op) }); ok && i >= 0 {
			return auditFields{who: text[:at], rest: rest, connection: connection, query: query, op: auditOps[i]}, true
		}
	}
}

func cutNumber(text []byte) (n uint64, rest []byte, ok bool) {
	for i, c := range text {
		if c < '0' || c > '9' {
			return n, text[i+1:], c == ',' && i > 0
		}
		n = 10*n + uint64(c-'0')
	}
	return 0, nil, false
}
