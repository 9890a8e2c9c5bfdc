package binlogserver

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/server"
)

// gtidSet holds the GTIDs of either flavor. Its zero value is empty.
type gtidSet struct {
	mySQL mysql.MysqlGTIDSet
	// mariaDB has the last GTID of each domain and server, and the last of a domain after its others.
	mariaDB []mysql.MariadbGTID
}

// decodeGTIDs reads MySQL's binary form.
func decodeGTIDs(data []byte) (*gtidSet, error) {
	if len(data) == 0 {
		return &gtidSet{}, nil
	}
	set, err := mysql.DecodeMysqlGTIDSet(data)
	if err != nil {
		return &gtidSet{}, err
	}
	// Sets are reckoned with as text, so one that is damaged must show now.
	decoded := &gtidSet{}
	return decoded, decoded.addAll(engine.GTIDs{Set: set.String()})
}

func (s *gtidSet) addAll(g engine.GTIDs) error {
	switch {
	case strings.TrimSpace(g.Set) == "":
		return nil
	case !g.MariaDB && s.mySQL == nil:
		s.mySQL = mysql.NewMysqlGTIDSet()
		fallthrough
	case !g.MariaDB:
		return s.mySQL.Update(g.Set)
	}
	for id := range strings.SplitSeq(g.Set, ",") {
		gtid, err := mysql.ParseMariadbGTID(strings.TrimSpace(id))
		if err != nil {
			return err
		}
		s.mariaDB = append(slices.DeleteFunc(s.mariaDB, func(g mysql.MariadbGTID) bool {
			return g.DomainID == gtid.DomainID && g.ServerID == gtid.ServerID
		}), *gtid)
	}
	return nil
}

func (s gtidSet) String() string {
	ids := make([]string, len(s.mariaDB))
	for i, gtid := range s.mariaDB {
		ids[i] = gtid.String()
	}
	return cmp.Or(strings.Join(ids, ","), s.mySQL.String())
}

func (s gtidSet) empty() bool { return len(s.mySQL)+len(s.mariaDB) == 0 }

// plus returns a set of its own, in which the other's GTIDs count as the later ones.
func (s gtidSet) plus(other gtidSet) (sum gtidSet) {
	for _, part := range []gtidSet{s, other} { // Both have been parsed before.
		_ = sum.addAll(engine.GTIDs{Set: part.mySQL.String()})
		_ = sum.addAll(engine.GTIDs{Set: gtidSet{mariaDB: part.mariaDB}.String(), MariaDB: true})
	}
	return sum
}

// minus returns the GTIDs that the other lacks.
func (s gtidSet) minus(other gtidSet) (rest gtidSet) {
	// Both have been parsed before.
	left, _ := server.GTIDSets{}.Subtract(engine.GTIDs{Set: s.mySQL.String()}, engine.GTIDs{Set: other.mySQL.String()})
	_ = rest.addAll(left)
	rest.mariaDB = slices.DeleteFunc(slices.Clone(s.mariaDB), func(gtid mysql.MariadbGTID) bool {
		return slices.ContainsFunc(other.mariaDB, func(g mysql.MariadbGTID) bool {
			return g.DomainID == gtid.DomainID && g.ServerID == gtid.ServerID && g.SequenceNumber >= gtid.SequenceNumber
		})
	})
	return rest
}

// within returns the GTIDs that the other has too.
func (s gtidSet) within(other gtidSet) gtidSet { return s.minus(s.minus(other)) }

// related returns the GTIDs of the servers, or on MariaDB of the domains, that the other has any of.
func (s gtidSet) related(other gtidSet) (some gtidSet) {
	some.mySQL = mysql.NewMysqlGTIDSet()
	for origin, tags := range s.mySQL {
		if other.mySQL[origin] != nil {
			some.mySQL[origin] = tags
		}
	}
	for _, gtid := range s.mariaDB {
		if _, has := other.last(gtid.DomainID); has {
			some.mariaDB = append(some.mariaDB, gtid)
		}
	}
	return some
}

// last returns the newest GTID in one of MariaDB's domains.
func (s gtidSet) last(domain uint32) (mysql.MariadbGTID, bool) {
	for _, gtid := range slices.Backward(s.mariaDB) {
		if gtid.DomainID == domain {
			return gtid, true
		}
	}
	return mysql.MariadbGTID{}, false
}

// position returns only the newest GTID of each of MariaDB's domains.
func (s gtidSet) position() (newest gtidSet) {
	for _, gtid := range s.mariaDB {
		if last, _ := s.last(gtid.DomainID); last == gtid {
			newest.mariaDB = append(newest.mariaDB, gtid)
		}
	}
	return newest
}
