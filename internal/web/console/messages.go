package console

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The mirror words its messages for the command line. A page names its own fields in the place of flags, and links to
// where it does what a command would.

var openers = strings.Fields("a an the there this it its no not only another say name rule since until keep nothing " +
	"rows give set commits alerts retention without")

// sentence begins a message with a capital, unless it may begin with a name.
func sentence(text string) string {
	word, _, _ := strings.Cut(strings.Replace(text, ":", " ", 1), " ")
	if first, size := utf8.DecodeRuneInString(text); slices.Contains(openers, word) {
		return string(unicode.ToUpper(first)) + text[size:]
	}
	return text
}

// phrase is a part of a message: text, code, or a link. That has the command that it stands for.
type phrase struct {
	Text             string
	Code             bool
	Address, Command string
}

// fieldLabels has the flags that the console has a field for. The rest are given when a program starts.
var fieldLabels = map[string]string{
	"accept": "Accept", "account": "Account", "apply": "Apply rows by", "at": "Moment", "by": "Group by",
	"auto-failover": "Automatic failover", "check": "SQL to check the copy with", "delay": "Delay",
	"drill-every": "Drill every", "dsn": "Server", "epoch": "Epoch", "except-account": "But not",
	"exclude": "Not these", "failover-grace": "Grace", "for": "For", "force": "Force", "format": "Format",
	"include": "Only these tables", "key": "Key", "limit": "Limit", "op": "Operation", "reason": "Reason",
	"repair": "Repair", "retain": "Keep for", "retain-size": "Keep at most", "scratch": "Scratch server",
	"seal": "Kept seal", "since": "Since", "skip-conflicts": "Leave out rows that have changed again",
	"snapshot-every": "Snapshot every", "source": "Source", "sql": "Download redo.sql", "standby": "Standby",
	"sync": "Sync mode", "table": "Table", "target": "Standby", "text": "Text", "to": "Empty server",
	"transaction": "Transaction", "until": "Until", "verify-every": "Verify every", "verify-rate": "Verify at most",
}

// agentsToo are flags of the agent as well.
var agentsToo = []string{"dsn", "include", "exclude"}

// messagePart matches a command with the verb before it, one that stands alone, something in quotes, or a flag.
var messagePart = regexp.MustCompile("(?:\\b([Rr]un|see) )?`(afterimage [^`]*)`|(?:^|: )(afterimage [^;\n]*)|" +
	"`[^`]*`|‹[^›]*›|" + `"(?:[^"\\]|\\.)*"|(?:^|[\s(])(--[a-z][a-z-]*)`)

// prose words a message for a page.
func prose(message string) (phrases []phrase) {
	message = sentence(message)
	done := 0
	replace := func(from, to int, with ...phrase) {
		phrases, done = append(append(phrases, phrase{Text: message[done:from]}), with...), to
	}
	for _, at := range messagePart.FindAllStringSubmatchIndex(message, -1) {
		switch {
		case at[4] >= 0:
			replace(at[0], at[1], commandPhrases(message[max(at[2], 0):max(at[3], 0)], message[at[4]:at[5]])...)
		case at[6] >= 0:
			replace(at[6], at[7], commandPhrases("", message[at[6]:at[7]])...)
		case at[8] >= 0:
			replace(at[8], at[9], flagPhrase(message, at[8], at[9]))
		}
	}
	return append(phrases, phrase{Text: message[done:]})
}

func flagPhrase(message string, from, to int) phrase {
	name := message[from+len("--") : to]
	label := fieldLabels[name]
	switch {
	case label == "", from > 0 && slices.Contains(agentsToo, name) && strings.Contains(message, "agent"):
		return phrase{Text: message[from:to], Code: true}
	case from == 0:
		return phrase{Text: label}
	}
	return phrase{Text: "“" + label + "”"}
}
