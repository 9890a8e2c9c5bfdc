package trail

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// ColumnTypes returns the base type that a column had for a record, such as varchar, or "" if that is not known.
type ColumnTypes func(r change.Record, column string) (string, change.Collation)

// key is a condition on one column of a row.
type key struct {
	column, value string
	// spellings are what the trail may hold for the value, each with the types for which it means that.
	spellings map[string]typeFamily
	// folded is the value under the loosest collation. gist is set only to look for values that nearly match.
	folded, gist string
	null         bool
	types        ColumnTypes
}

// keys must all hold.
type keys []key

// pair is one COLUMN=VALUE of a list. A value with a space, a comma or an equals sign needs quotes there.
const pair = `(?:` + quoted + `|[\pL\pN_$@]+)\s*=\s*(?:` + quoted + `|[^\s,='"]+)`

var (
	firstPair    = regexp.MustCompile(`^\s*(` + pair + `)(?:\s*,\s*|\s+(?i:and\s+)?|$)`)
	quotedColumn = regexp.MustCompile(`(?s)^\s*(` + quoted + `)\s*=(.*)$`)
	curlyQuoted  = regexp.MustCompile(`^\s*[‘“„]([^']*)[’”“]\s*$`)
	isNull       = regexp.MustCompile(`(?i)\s+is\s+null\s*$`)
)

func parseKeys(texts []string) (all keys, err error) {
	for _, text := range texts {
		for _, item := range splitKeys(text) {
			column, value, found := cutKey(item)
			if !found || column == "" {
				return nil, fmt.Errorf("--key %q: write COLUMN=VALUE, such as id=7", text)
			}
			plain, wasQuoted := unquote(curlyQuoted.ReplaceAllString(value, "'$1'"))
			k := key{column: column, value: plain, spellings: spellingsOf(plain), folded: change.Loosest.Fold(plain)}
			k.null = !wasQuoted && strings.EqualFold(plain, "NULL")
			k.spellings[value] = anyType // It may really have those spaces or quotes.
			all = append(all, k)
		}
	}
	return all, nil
}

// splitKeys reads "a=1, b=2" and "a=1 AND b=2". Any other text is one condition.
func splitKeys(text string) (items []string) {
	for rest := text; strings.TrimSpace(rest) != ""; {
		match := firstPair.FindStringSubmatch(rest)
		if match == nil {
			return []string{text}
		}
		items, rest = append(items, match[1]), rest[len(match[0]):]
	}
	if len(items) < 2 {
		return []string{text}
	}
	return items
}

// cutKey finds nothing in a comparison such as id>=7.
func cutKey(text string) (column, value string, found bool) {
	if !strings.Contains(text, "=") {
		text = isNull.ReplaceAllString(text, "=NULL")
	}
	if match := quotedColumn.FindStringSubmatch(text); match != nil {
		column, _ = unquote(match[1])
		return column, match[2], true
	}
	column, value, found = strings.Cut(text, "=")
	column = strings.TrimSpace(column)
	return column, value, found && strings.TrimRight(column, "<>!") == column
}

// KeyFor words a field for Query.Keys, with its name and its value in quotes where that is needed.
func KeyFor(field change.Field) string {
	column, value := field.Name, field.Value
	if strings.ContainsAny(column, "=`'\"<>!") || column != strings.TrimSpace(column) {
		column = quote(column, "`")
	}
	plain, _ := unquote(value)
	looksQuoted := plain != value || curlyQuoted.MatchString(value)
	if looksQuoted || strings.Contains(value, "=") || strings.EqualFold(value, "NULL") {
		value = quote(value, "'")
	}
	return column + "=" + value
}

// exactly returns the keys for values that the trail holds.
func exactly(fields change.Row) (found keys) {
	for _, field := range fields {
		k := key{column: field.Name, value: field.Value}
		if !field.Null {
			k.spellings, k.folded = map[string]typeFamily{field.Value: anyType}, change.Loosest.Fold(field.Value)
		}
		found = append(found, k)
	}
	return found
}

// WithTypes has keys compare values as their columns do: 007 is 7 only in a number, and abc is ABC in most texts.
func (f Filter) WithTypes(types ColumnTypes) Filter {
	f.keys = f.keys.withTypes(types)
	return f
}

// HasKeyOn reports whether the filter looks for a value in a column.
func (f Filter) HasKeyOn(column string) bool {
	return slices.ContainsFunc(f.keys, func(k key) bool { return k.isOn(column) })
}

func (ks keys) withTypes(types ColumnTypes) keys {
	ks = slices.Clone(ks)
	for i := range ks {
		ks[i].types = types
	}
	return ks
}

func (k key) isOn(column string) bool { return strings.EqualFold(k.column, column) }

func sameColumn(a, b key) bool { return a.isOn(b.column) }

func (k key) holds(r *change.Record, field change.Field) bool {
	if field.Null {
		return k.null
	}
	family := k.spellings[field.Value]
	if family == 0 && strings.HasPrefix(field.Value, "0") {
		family = k.spellings[withoutZerofill(field.Value)] & numberType
	}
	if family == anyType || k.resembles(field) {
		return true
	}
	alike := k.foldsLike(field.Value)
	if family == 0 && !alike {
		return false
	}
	var columnType string
	var collation change.Collation
	if k.types != nil {
		columnType, collation = k.types(*r, field.Name)
	}
	return family&familyOf(columnType) != 0 || alike && collation.Fold(field.Value) == collation.Fold(k.value)
}

// foldsLike reports whether any collation could take a text for the key's value.
func (k key) foldsLike(text string) bool {
	text = strings.TrimRight(text, " ")
	return k.spellings != nil && len(text) <= utf8.UTFMax*len(k.folded) && change.Loosest.Fold(text) == k.folded
}

// indexed returns the texts under which the index may have the key's rows.
func (k key) indexed() []string {
	if k.spellings == nil {
		return nil
	}
	return append(slices.Collect(maps.Keys(k.spellings)), k.folded, cmp.Or(k.gist, k.folded))
}

func (ks keys) match(r change.Record) bool {
	return len(ks) == 0 || ks.heldBy(r, r.Before) || ks.heldBy(r, r.After)
}

func (ks keys) heldBy(r change.Record, row change.Row) bool {
	for _, k := range ks {
		if !slices.ContainsFunc(row, func(field change.Field) bool {
			return k.isOn(field.Name) && k.holds(&r, field)
		}) {
			return false
		}
	}
	return true
}

// fieldsIn returns what a row has in the keys' columns. Those that it leaves out are as in an earlier image.
func (ks keys) fieldsIn(row, earlier change.Row) (found change.Row) {
	for _, k := range ks {
		for _, image := range []change.Row{row, earlier} {
			if i := slices.IndexFunc(image, func(field change.Field) bool { return k.isOn(field.Name) }); i >= 0 {
				found = append(found, image[i])
				break
			}
		}
	}
	return found
}
