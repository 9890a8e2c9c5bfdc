package applier

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/sqltext"
)

var errTriggersHidden = errors.New("the standby's account cannot see its triggers, which would fire a second time; grant it TRIGGER on that database")

// triggerSight says whose triggers an account can see. MySQL hides the others without a word.
type triggerSight struct{ granted, revoked []grantScope }

// grantScope is the ON clause of a grant. An empty table stands for all.
type grantScope struct {
	database *regexp.Regexp
	table    string
}

func (t triggerSight) covers(name change.TableName) bool {
	within := func(s grantScope) bool {
		return s.database.MatchString(name.Database) && (s.table == "" || s.table == name.Table)
	}
	return slices.ContainsFunc(t.granted, within) && !slices.ContainsFunc(t.revoked, within)
}

// readTriggerSight uses SHOW GRANTS, which alone includes what comes through roles.
func (s *session) readTriggerSight(ctx context.Context) (sight triggerSight, err error) {
	grants, err := s.conn.Rows(ctx, "SHOW GRANTS")
	for _, grant := range grants {
		p := sqltext.NewParser(grant[0], s.conn.Dialect)
		list := &sight.granted
		if p.Is("REVOKE") {
			list = &sight.revoked
		}
		if p.SkipTo("TRIGGER", "ALL", "ON") && !p.Is("ON") && p.SkipTo("ON") && p.Accept("ON") {
			*list = append(*list, readScope(&p))
		}
	}
	return sight, err
}

var likeToRegexp = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")

func readScope(p *sqltext.Parser) grantScope {
	pattern := "%"
	if !p.Accept("*") {
		pattern, _ = p.Name()
	}
	p.Accept(".")
	table, named := p.Name()
	if pattern = regexp.QuoteMeta(pattern); !named {
		pattern = likeToRegexp.Replace(pattern)
	}
	return grantScope{database: regexp.MustCompile("(?s)^" + strings.ToValidUTF8(pattern, ".") + "$"), table: table}
}
