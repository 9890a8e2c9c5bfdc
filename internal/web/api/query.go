package api

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// filters are the URL parameters of a search, named like the command's flags.
var filters = []string{
	"source", "table", "op", "account", "key", "text", "since", "until", "by-read-time", "profile", "transaction",
	"limit", "except-account", "except-copies", "unreviewed",
}

// switchesOf returns the filters that are on or off.
func switchesOf(q *trail.Query) map[string]*bool {
	return map[string]*bool{
		"by-read-time": &q.ByReadTime, "except-copies": &q.ExceptCopies, "unreviewed": &q.Unreviewed,
	}
}

// EncodeQuery leaves out the filters that are not set.
func EncodeQuery(q trail.Query) url.Values {
	values := url.Values{
		"source": q.Sources, "table": q.Tables, "op": q.Ops, "account": q.Accounts, "key": q.Keys,
		"profile": q.Profiles, "except-account": q.ExceptAccounts,
		"text": {q.Text}, "since": {q.Since}, "until": {q.Until}, "transaction": {q.Transaction},
	}
	for _, name := range []string{"text", "since", "until", "transaction"} {
		if values.Get(name) == "" {
			delete(values, name)
		}
	}
	if q.Limit != 0 {
		values.Set("limit", strconv.Itoa(q.Limit))
	}
	for name, on := range switchesOf(&q) {
		if *on {
			values.Set(name, "true")
		}
	}
	maps.DeleteFunc(values, func(_ string, given []string) bool { return len(given) == 0 })
	for name, given := range values {
		values[name] = slices.Clone(given)
	}
	return values
}

// ParseQuery reads the filters among some parameters.
func ParseQuery(values url.Values) (q trail.Query, err error) {
	q = trail.Query{
		Sources: values["source"], Tables: values["table"], Ops: trail.SplitOps(values["op"]),
		Accounts: values["account"], ExceptAccounts: values["except-account"], Keys: values["key"],
		Text: values.Get("text"), Since: values.Get("since"), Until: values.Get("until"), Profiles: values["profile"],
		Transaction: values.Get("transaction"),
	}
	for name, on := range switchesOf(&q) {
		if *on, err = parseFlag(values, name); err != nil {
			return q, err
		}
	}
	if limit := values.Get("limit"); limit != "" {
		if q.Limit, err = strconv.Atoi(limit); err != nil {
			return q, refusal.Invalid.Errorf("the limit %q is not a number", limit)
		}
	}
	return q, nil
}

func parseFlag(values url.Values, name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(values.Get(name), "false"))
	if err != nil {
		return false, refusal.Invalid.Errorf("%s is %q; write true or false", name, values.Get(name))
	}
	return on, nil
}
