// Package copies tells the copy that an online schema change makes of a table from other writes.
//
// Invariant: a name, a comment or a statement's text proves nothing, as a DBA can type any. Rows count as a copy only
// if their table had just the rows of the original at the moment at which it took that one's place.
package copies

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// workingName is what pt-online-schema-change, gh-ost, Spirit and LHM call a copy while they fill it.
var workingName = regexp.MustCompile(`^(_.+_(new|gho)|lhmn_.+)$`)

// IsWorkingName reports whether one of those tools would call its copy of a table so.
func IsWorkingName(name, of change.TableName) bool {
	inner := strings.TrimLeft(strings.TrimSuffix(strings.TrimSuffix(name.Table, "_new"), "_gho"), "_")
	return name.Database == of.Database && workingName.MatchString(name.Table) &&
		(inner == strings.TrimLeft(of.Table, "_") || name.Table == "lhmn_"+of.Table)
}

// Swaps returns each table that was created under such a name and then renamed, with no verdict yet.
func Swaps(d engine.Dictionary) (swaps []archive.Copy) {
	for name := range maps.Keys(d.Known()) {
		if workingName.MatchString(name.Table) {
			swaps = append(swaps, swapsOf(name, d.Versions(name))...)
		}
	}
	slices.SortFunc(swaps, func(a, b archive.Copy) int { return a.Swapped.Compare(b.Swapped) })
	return swaps
}

func swapsOf(name change.TableName, versions []engine.Version) (swaps []archive.Copy) {
	var none change.TableName
	swap, exists := archive.Copy{Table: name}, false
	for _, v := range slices.Backward(versions) {
		if v.Name != name {
			continue
		}
		if v.RenamedTo != none && !swap.Created.IsZero() {
			swap.Of, swap.Swapped = v.RenamedTo, v.Since
			swaps = append(swaps, swap)
		}
		// A table that has come by a rename was in use under another name.
		if !v.Exists || v.RenamedFrom != none || v.Inherited {
			swap = archive.Copy{Table: name}
		} else if !exists {
			swap.Created = v.Since
		}
		exists = v.Exists
	}
	return swaps
}

// Exposes reports whether DDL may have put a copy's rows to use before the swap, as a view or the exchange of a
// partition does. Rows that it no longer has at the swap would then have been real.
func Exposes(sql engine.SQL, r change.Record, copied change.TableName) bool {
	object := sql.Head(r.SQL).Object
	alone := len(r.Tables) == 1 && r.Table == copied.Table && (object == "TABLE" || object == "INDEX")
	if alone || object == "TRIGGER" || r.Op != change.DDL { // What a trigger writes is logged.
		return false
	}
	for name := range sql.TableNames(r.SQL) {
		if strings.EqualFold(name.Table, copied.Table) &&
			(name.Database == "" || strings.EqualFold(name.Database, copied.Database)) {
			return true
		}
	}
	return false
}

// Outlasts reports whether DDL makes something that reaches a table by its name, and so also a later one of that name.
func Outlasts(sql engine.SQL, r change.Record) bool {
	head := sql.Head(r.SQL)
	return head.Verb != "DROP" &&
		slices.Contains([]string{"VIEW", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE", "PACKAGE BODY"}, head.Object)
}

// Set has the true copies, by their tables.
type Set map[change.TableName][]filling

// filling is the part of the log in which a copy was made.
type filling struct {
	from, to trail.Place
	original string
}

// SetOf leaves out those that are not true.
func SetOf(verdicts []archive.Copy) Set {
	set := Set{}
	for _, c := range verdicts {
		if c.True {
			set[c.Table] = append(set[c.Table],
				filling{recorder.PlaceOf(c.Created), recorder.PlaceOf(c.Swapped), c.Of.String()})
		}
	}
	return set
}

// Original names the table whose copy a record has filled, or is empty. A change that may have cascaded did more.
func (s Set) Original(r *change.Record, at trail.Place) string {
	if len(s) == 0 || !r.IsRow() || len(r.Cascades) > 0 {
		return ""
	}
	for _, f := range s[change.TableName{Database: r.Database, Table: r.Table}] {
		if !at.Before(f.from) && at.Before(f.to) {
			return f.original
		}
	}
	return ""
}
