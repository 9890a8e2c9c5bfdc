package change

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Pattern matches tables, as DB.TABLE in which * stands for any text.
type Pattern struct{ whole *regexp.Regexp }

// ParsePatterns reads patterns such as "shop.*".
func ParsePatterns(texts []string) ([]Pattern, error) {
	var patterns []Pattern
	for _, text := range texts {
		if text != "*" && !strings.Contains(text, ".") {
			return nil, fmt.Errorf("%q names no database; write DB.TABLE, such as *.%[2]s or %[2]s.*", text, text)
		}
		whole, err := regexp.Compile("(?s)^" + wildcards(text) + "$")
		if err != nil {
			return nil, fmt.Errorf("%q is not UTF-8", text)
		}
		patterns = append(patterns, Pattern{whole})
	}
	return patterns, nil
}

// MatchesAny reports whether one of the patterns matches the name.
func (n TableName) MatchesAny(patterns []Pattern) bool {
	return slices.ContainsFunc(patterns, func(p Pattern) bool { return p.whole.MatchString(n.String()) })
}

// Selection keeps the tables that match Include, or all if it is empty, less those that match Exclude.
type Selection struct{ Include, Exclude []Pattern }

// Keeps reports whether the table is selected.
func (s Selection) Keeps(name TableName) bool {
	return (len(s.Include) == 0 || name.MatchesAny(s.Include)) && !name.MatchesAny(s.Exclude)
}

// KeepsAll reports whether the selection has no patterns.
func (s Selection) KeepsAll() bool { return len(s.Include)+len(s.Exclude) == 0 }

// IgnoringCase returns the selection for a server whose table names have no case.
func (s Selection) IgnoringCase() Selection {
	fold := func(patterns []Pattern) (folded []Pattern) {
		for _, p := range patterns {
			folded = append(folded, Pattern{regexp.MustCompile("(?i)" + strings.TrimPrefix(p.whole.String(), "(?i)"))})
		}
		return folded
	}
	return Selection{Include: fold(s.Include), Exclude: fold(s.Exclude)}
}

// Scope is the part of a source that a copy of it keeps. The zero value keeps all.
type Scope struct {
	Selection
	databases  Selection
	onlySystem bool
}

// ParseScope reads patterns of tables.
func ParseScope(include, exclude []string) (s Scope, err error) {
	whole := make([]string, len(include))
	for i, pattern := range include {
		database, _, _ := strings.Cut(pattern, ".")
		whole[i] = database + ".*"
	}
	var errs [3]error
	s.Include, errs[0] = ParsePatterns(include)
	s.Exclude, errs[1] = ParsePatterns(exclude)
	s.databases.Include, errs[2] = ParsePatterns(whole)
	s.databases.Exclude = s.Exclude
	s.onlySystem = len(include) > 0 && len(OutsideSystem(include)) == 0
	return s, errors.Join(errs[:]...)
}

// KeepsDatabase reports whether some table of a database could be kept.
func (s Scope) KeepsDatabase(name string) bool {
	const anyTable = "\x00" // It is no table's name, so only a wildcard matches it.
	return s.databases.Keeps(TableName{Database: name, Table: anyTable})
}

// KeepsRoutine reports whether a routine or an event is kept. It goes with its database, unless that is a system one,
// which the copy has anyway: there it has to match as a table does.
func (s Scope) KeepsRoutine(name TableName) bool {
	if IsSystemDatabase(name.Database) {
		return s.Keeps(name)
	}
	return s.KeepsDatabase(name.Database)
}

// OnlyBesideAccounts reports whether all that it keeps lies in the system databases, and the accounts are not among it.
func (s Scope) OnlyBesideAccounts() bool {
	return s.onlySystem && !s.Keeps(TableName{Database: "mysql", Table: "user"})
}
