package witness

import (
	"bytes"
	"regexp"
	"time"
)

// A user's name may hold "@" and " on ", and so may a database's. A host's may not. So a
// line is believed only if it can be split in one way.
var (
	hostAndOn = regexp.MustCompile(`@([^@ ]+)(?: as [^ ]+)? on `)
	transport = regexp.MustCompile(` using (?:TCP/IP|Socket|SSL/TLS|Named Pipe|Shared Memory)$`)
)

const mostQuoted = 1000

// generalLog reads MySQL's general log, whose entries are "TIME\t ID Command\tArgument" with raw newlines in the
// argument.
type generalLog struct {
	suspicion
	// quote is the string, name or comment that the statement so far leaves open. What looks like an entry
	// in there is probably text. But the quoting depends on settings, so it is still allowed to cast doubt.
	quote quoting
	// quoted counts the entries that have been taken for text in a row.
	quoted int
	// heard says that there has been an entry of the connection own.
	own   uint64
	heard bool
}

// entry returns the time of a line, or zero if it begins no entry.
func (g *generalLog) entry(text []byte) int64 {
	when, id, command, argument := splitGeneral(text)
	if when == 0 {
		g.more(text)
		return 0
	}
	if id == g.own {
		g.heard = true
	}
	// If a quote was misread, it would never close.
	g.quoted++
	if g.quote == unquoted || g.quoted > mostQuoted {
		g.quote, g.quoted = unquoted, 0
	} else {
		if command == "Connect" || command == "Change user" {
			g.enter(login{ID: id, stamp: stamp{Time: when}})
		}
		if mentions(text) != 0 {
			g.hide(&login{ID: id})
		}
		g.more(text)
		return 0
	}
	g.borrowed = false
	g.sets.finish()
	switch command {
	case "Connect", "Change user":
		in := login{ID: id, stamp: stamp{Time: when}}
		if at := hostAndOn.FindAllSubmatchIndex(argument, 2); len(at) == 1 && transport.Match(argument) {
			in.User, in.Host = string(argument[:at[0][0]]), string(argument[at[0][2]:at[0][3]])
		}
		g.by = g.enter(in)
		g.by.Ended = bytes.HasPrefix(argument, []byte("Access denied for user"))
	case "Quit":
		g.active(id, when).Ended = true
	default:
		by := g.active(id, when)
		if g.sets.signer != "" && g.sets.signer.HasSigned(id, argument) {
			g.by, g.edge = by, g.edge[:0]
			break
		}
		g.statements++
		if command == "Query" || command == "Execute" {
			g.sets.begin(by, when, argument)
		}
		g.statement(by, when, argument)
		if command == "Query" || command == "Prepare" || command == "Execute" {
			g.quote = g.quote.after(argument)
		}
	}
	return when
}

func (g *generalLog) more(text []byte) {
	// The server writes these three lines whenever it opens the file.
	if g.quote == unquoted && (bytes.HasSuffix(text, []byte("started with:")) ||
		bytes.HasPrefix(text, []byte("Tcp port: ")) || bytes.HasPrefix(text, []byte("Time    "))) {
		g.borrowed = false
	} else {
		g.sets.more(text)
	}
	g.suspicion.more(text)
	g.quote = g.quote.after(text)
}

// caughtUp is called at the end of the file. An entry is written whole, so none is open there.
func (g *generalLog) caughtUp() { g.quote = unquoted }

func splitGeneral(text []byte) (when int64, id uint64, command string, argument []byte) {
	const shortest, longest = len("2026-01-02T03:04:05.000000Z"), len("2026-01-02T03:04:05.000000+00:00")
	tab := bytes.IndexByte(text[:min(len(text), longest+1)], '\t')
	if tab < shortest {
		return 0, 0, "", nil
	}
	moment, err := time.Parse(time.RFC3339Nano, string(text[:tab]))
	head, argument, found := bytes.Cut(text[tab+1:], []byte("\t"))
	digits, name, _ := bytes.Cut(bytes.TrimLeft(head, " "), []byte(" "))
	if err != nil || !found || len(name) == 0 || len(name) > 32 || moment.Unix() <= 0 {
		return 0, 0, "", nil
	}
	return moment.Unix(), number(string(digits)), string(name), argument
}

// quoting is the character that will close what is open.
type quoting byte

const (
	unquoted  quoting = 0
	commented quoting = '*'
)

// after follows one line of SQL, as a server with default settings reads it.
func (q quoting) after(text []byte) quoting {
	for i := 0; i < len(text); i++ {
		switch c, rest := text[i], text[i:]; {
		case q == commented:
			if bytes.HasPrefix(rest, []byte("*/")) {
				q, i = unquoted, i+1
			}
		case q != unquoted:
			if c == '\\' && q != '`' {
				i++
			} else if quoting(c) == q {
				q = unquoted
			}
		case c == '\'' || c == '"' || c == '`':
			q = quoting(c)
		case c == '/' && bytes.HasPrefix(rest, []byte("/*")):
			q, i = commented, i+1
		case c == '#' || c == '-' && len(rest) > 2 && rest[1] == '-' && rest[2] <= ' ':
			return unquoted
		}
	}
	return q
}
