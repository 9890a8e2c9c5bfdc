package binlogserver

import (
	"context"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// startByGTID finds the newest file that a replica has all before, and what it has of the rest.
func (s *Source) startByGTID(ctx context.Context, log history, r request) (stream.Position, *skipper, error) {
	has := *r.gtids
	known, err := s.executed(ctx, log, log.committed)
	if err != nil {
		return stream.Position{}, nil, err
	}
	spent, err := s.checkForks(ctx, log, has, known)
	if err != nil {
		return stream.Position{}, nil, err
	}
	if more := has.related(known).minus(known); !more.empty() {
		if err := log.checkUnfiltered(log.committed); err != nil { // A filter can blank GTIDs too.
			return stream.Position{}, nil, err
		}
		return stream.Position{}, nil, aheadf("the replica has GTIDs that the archive lacks (%.100s): a failover has "+
			"abandoned them, they are the replica's own, or the mirror is behind; see `afterimage status`, and start "+
			"it again or %s", more, reload)
	}
	missing := aheadf("the archive has no file yet that lists its GTIDs; see `afterimage status`")
	for end := range log.backward() {
		before, listed, err := s.before(log, end)
		if err != nil {
			return end, nil, err
		}
		if !listed {
			continue
		}
		lacks := before.minus(has).minus(spent)
		if r.mariaDB {
			lacks = lackedDomains(before, has)
		}
		if lacks.empty() {
			return end.At(binlog.FirstEvent), newSkipper(has, before, known), nil
		}
		missing = stopf("the replica lacks GTIDs from before %s (%.100s), and the archive has nothing earlier that "+
			"leads there: retention has dropped it, or the log began later or was reset; %s", log.name(end), lacks,
			reload)
	}
	return stream.Position{}, nil, missing
}

// lackedDomains returns the last GTID before a file, of each of MariaDB's domains in which a replica is not that far.
func lackedDomains(before, has gtidSet) (lacks gtidSet) {
	for _, last := range before.position().mariaDB {
		at, knows := has.last(last.DomainID)
		if !knows || at != last && (gtidSet{mariaDB: []mysql.MariadbGTID{at}}).minus(before).empty() {
			lacks.mariaDB = append(lacks.mariaDB, last)
		}
	}
	return lacks
}

// checkForks fails if a replica's GTIDs may come from a part of the log that does not lead to the present. GTIDs can
// be used twice, so one that has any which only the present has is past such a fork. It returns the GTIDs that
// promoted servers have marked as used, which no replica needs.
func (s *Source) checkForks(ctx context.Context, log history, has, known gtidSet) (spent gtidSet, err error) {
	for _, begin := range slices.Backward(log.Epochs[1:]) {
		exit, _ := log.exit(begin.Ends)
		var marked gtidSet
		if before, inherited := s.Promotion(begin.Start.Epoch); !inherited.MariaDB {
			var kept gtidSet
			if err := marked.addAll(inherited); err != nil {
				return spent, err
			}
			if err := kept.addAll(before); err != nil {
				return spent, err
			}
			past := !has.within(known).minus(marked).empty()
			marked = marked.minus(kept)
			if orphans := has.within(marked); !orphans.empty() && !past {
				return spent, log.errAbandoned(exit, orphans.String())
			}
		}
		spent = spent.plus(marked)
		if err := s.checkFork(ctx, log, begin.Ends, has.minus(spent), known); err != nil {
			return spent, err
		}
	}
	return spent, nil
}

// checkFork is checkForks for the epoch that ends at a position.
func (s *Source) checkFork(ctx context.Context, log history, ends stream.Position, has, known gtidSet) error {
	exit, _ := log.exit(ends)
	if !exit.broken && !exit.at.Before(ends) || log.Dropped(exit.at) {
		return nil
	}
	issued, err := s.executed(ctx, log, ends)
	// A MariaDB replica names only where it is in each domain, and to be past the fork in one says nothing of another.
	past := !has.within(known).minus(issued).empty() && (exit.broken || len(has.mariaDB) == 0)
	if err != nil || past {
		return err
	}
	if !exit.broken {
		kept, err := s.executed(ctx, log, exit.at)
		if orphans := has.within(issued).minus(kept); err == nil && !orphans.empty() {
			return log.errAbandoned(exit, orphans.String())
		}
		return err
	}
	if log.Dropped(exit.next.Start) {
		return nil
	}
	before, _, err := s.before(log, log.FileFrom(exit.next.Start).End)
	if err == nil && !issued.minus(before).empty() {
		return log.errBroken(exit)
	}
	return err
}

// skipper passes over the transactions that a replica has.
type skipper struct {
	has gtidSet
	// awaited is the replica's GTID in each of MariaDB's domains where that has yet to come.
	awaited map[uint32]mysql.MariadbGTID
	// known is what the log had when the replica came.
	known gtidSet
}

func newSkipper(has, before, known gtidSet) *skipper {
	k := &skipper{has: has, awaited: map[uint32]mysql.MariadbGTID{}, known: known}
	for _, gtid := range has.mariaDB {
		if last, _ := before.last(gtid.DomainID); last != gtid {
			k.awaited[gtid.DomainID] = gtid
		}
	}
	return k
}

func (k *skipper) skips(id string, mariaDB bool) (bool, error) {
	if !mariaDB {
		gtid, err := mysql.ParseMysqlGTIDSet(id)
		return err == nil && k.has.mySQL.Contain(gtid), err
	}
	if len(k.awaited) == 0 {
		return false, nil
	}
	gtid, err := mysql.ParseMariadbGTID(id)
	if err != nil {
		return false, err
	}
	awaited, waits := k.awaited[gtid.DomainID]
	_, promised := k.known.last(gtid.DomainID)
	switch same := gtid.ServerID == awaited.ServerID; {
	case !waits:
	case *gtid == awaited:
		delete(k.awaited, gtid.DomainID)
	case same && gtid.SequenceNumber > awaited.SequenceNumber, !same && !promised:
		return false, errNeverLogged(awaited)
	}
	return waits, nil
}

// checkFound is for the end of the log, by which each GTID that it was thought to have must have come.
func (k *skipper) checkFound() error {
	for domain, awaited := range k.awaited {
		if _, promised := k.known.last(domain); promised {
			return errNeverLogged(awaited)
		}
	}
	return nil
}

func errNeverLogged(gtid mysql.MariadbGTID) error {
	return stopf("the replica is at the GTID %s, which the source's history does not have: a failover has abandoned "+
		"it, or it is the replica's own; %s", gtid.String(), reload)
}
