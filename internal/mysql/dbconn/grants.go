package dbconn

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Grants is what a connection's account may do. Servers hide what it may not see, without a word.
type Grants struct{ granted, revoked []grant }

// grant is one line of SHOW GRANTS. An empty table stands for all.
type grant struct {
	privileges []string
	global     bool
	database   *regexp.Regexp
	table      string
}

const grantOption = "GRANT OPTION"

func (g grant) has(privilege string) bool {
	return slices.Contains(g.privileges, privilege) || privilege != grantOption &&
		slices.Contains(g.privileges, "ALL PRIVILEGES")
}

// Everywhere reports whether the account has a privilege on *.*.
func (g Grants) Everywhere(privilege string) bool {
	return slices.ContainsFunc(g.granted, func(line grant) bool { return line.global && line.has(privilege) }) &&
		!slices.ContainsFunc(g.revoked, func(line grant) bool { return line.has(privilege) })
}

// Anywhere reports whether the account has one of some privileges on anything at all.
func (g Grants) Anywhere(privileges ...string) bool {
	return slices.ContainsFunc(g.granted, func(line grant) bool {
		return line.has("ALL PRIVILEGES") || slices.ContainsFunc(line.privileges, func(granted string) bool {
			name, _, _ := strings.Cut(granted, " (") // Columns may follow.
			return slices.Contains(privileges, name)
		})
	})
}

// On reports whether the account has a privilege on a table.
func (g Grants) On(privilege string, name change.TableName) bool {
	covers := func(line grant) bool {
		return line.has(privilege) &&
			(line.global || line.database.MatchString(name.Database) && (line.table == "" || line.table == name.Table))
	}
	return slices.ContainsFunc(g.granted, covers) && !slices.ContainsFunc(g.revoked, covers)
}

// Grants reads SHOW GRANTS, which alone includes what comes through roles.
func (c *Conn) Grants(ctx context.Context) (Grants, error) {
	lines, err := c.Rows(ctx, "SHOW GRANTS")
	return c.ParseGrants(lines), err
}

// ParseGrants reads the rows that this server has given for a SHOW GRANTS.
func (c *Conn) ParseGrants(lines [][]string) (grants Grants) {
	for _, line := range lines {
		p := sqltext.NewParser(line[0], c.Dialect)
		list := &grants.granted
		if p.Is("REVOKE") {
			list = &grants.revoked
		}
		p.Next()
		if start := p.Start; p.SkipTo("ON") {
			privileges := strings.Split(strings.ReplaceAll(strings.TrimSpace(line[0][start:p.Start]), ", ", ","), ",")
			if strings.Contains(line[0][p.Start:], " WITH "+grantOption) {
				privileges = append(privileges, grantOption)
			}
			p.Next()
			*list = append(*list, readGrant(privileges, &p))
		}
	}
	return grants
}

var likeToRegexp = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")

func readGrant(privileges []string, p *sqltext.Parser) grant {
	if p.Is("*") {
		return grant{privileges: privileges, global: true}
	}
	pattern, _ := p.Name()
	p.Accept(".")
	table, named := p.Name()
	pattern = regexp.QuoteMeta(pattern)
	if !named {
		pattern = likeToRegexp.Replace(pattern)
	}
	return grant{
		privileges: privileges, database: regexp.MustCompile("(?s)^" + strings.ToValidUTF8(pattern, ".") + "$"),
		table: table,
	}
}
