package trail

import (
	"fmt"
	"slices"
	"strings"
)

// Query is a search as a user words it. The values of one field are alternatives,
// except for Keys, which must all hold.
type Query struct {
	Sources, Tables, Ops, Accounts, Keys []string
	Text, Since, Until                   string
	// ExceptAccounts leaves out the changes that are known to be by one of them.
	ExceptAccounts []string
	// ByReadTime compares Since and Until with when the agent read a change, and not with its logged time.
	ByReadTime bool
	// Profiles are for whoever holds the rules to apply, with Filter.Where.
	Profiles []string
	// Unreviewed keeps the changes whose transaction has no review, and ExceptCopies leaves out the rows of a true
	// copy. Both are for whoever holds the archive's notes to apply.
	Unreviewed, ExceptCopies bool
	// Transaction is the ID of one in the only source, or its position. A position is for whoever
	// holds the log to find, and to apply with Filter.At.
	Transaction string
	Limit       int
}

// ByPosition reports whether Transaction is a position, and no ID.
func (q Query) ByPosition() bool { return strings.Contains(q.Transaction, ".") }

// String words a query for a person.
func (q Query) String() string {
	var parts []string
	add := func(word string, values ...string) {
		if text := strings.Join(values, ", "); text != "" {
			parts = append(parts, word+" "+text)
		}
	}
	add("source", q.Sources...)
	add("transaction", q.Transaction)
	add("profile", q.Profiles...)
	add("table", q.Tables...)
	add("operation", q.Ops...)
	add("account", q.Accounts...)
	add("any account but", q.ExceptAccounts...)
	add("key", q.Keys...)
	add("text", q.Text)
	add("since", q.Since)
	add("until", q.Until)
	if q.Unreviewed {
		add("no", "review")
	}
	if q.ExceptCopies {
		add("no", "copies by online schema changes")
	}
	if q.Limit > 0 {
		add("at most", fmt.Sprint(q.Limit))
	}
	if len(parts) == 0 {
		return "all changes"
	}
	return "changes with " + strings.Join(parts, "; ")
}

// Title is String for the head of a document.
func (q Query) Title() string {
	text := q.String()
	return strings.ToUpper(text[:1]) + text[1:]
}

// WithoutValues returns the query as it may be kept for good: what is looked for may be a password, or a value that a
// rule hides.
func (q Query) WithoutValues() Query {
	q.Keys = slices.Clone(q.Keys)
	if q.Text != "" {
		q.Text = "…"
	}
	for i, key := range q.Keys {
		column, _, _ := cutKey(key)
		q.Keys[i] = column + "=…"
	}
	return q
}

// SplitOps reads lists such as "UPDATE, delete".
func SplitOps(lists []string) (ops []string) {
	for _, list := range lists {
		for op := range strings.SplitSeq(strings.ToLower(list), ",") {
			ops = append(ops, strings.TrimSpace(op))
		}
	}
	return ops
}
