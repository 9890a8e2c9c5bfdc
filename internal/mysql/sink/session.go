package sink

import (
	"context"
	"errors"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// session implements applier.Conn. It puts the parts together, and passes each call on to one.
type session struct {
	*target
	lock        *writerLock
	checkpoints *checkpoints
	overrides   *overrides
	triggers    *triggerGuard
	rows        *rowPath
	readOnly    *readOnly
	leftOut     *leftOut
	player      *player
	batches     *batches
	lanes       *lanes
	caches      *caches
	activity    *activity
	stranded    *stranded
	// repaired says that a repair may have run since the last batch.
	repaired bool
}

func newSession(t *target) *session {
	checkpoints := &checkpoints{target: t}
	overrides := &overrides{t}
	engines := &engines{target: t}
	zone := &systemZone{aux: t.aux}
	settings := &sourceSettings{target: t, zone: zone}
	conversions := &conversions{zone: zone}
	temporaries := &temporaries{target: t, checkpoints: checkpoints}
	variables := &userVariables{target: t}
	loads := &loadFiles{target: t, overrides: overrides, byID: map[uint32]*loadFile{}}
	cascades := &cascades{target: t}
	leftOut := &leftOut{target: t, cascades: cascades}

	keys := &keys{aux: t.aux}
	recheck := &recheck{aux: t.aux, keys: keys, tables: map[change.TableName]*watchedTable{}}
	triggers := &triggerGuard{target: t, checkpoints: checkpoints, recheck: recheck}
	rows := &rowPath{target: t, keys: keys, recheck: recheck, zone: zone, triggers: triggers, temporaries: temporaries}
	clock := &fixedClock{target: t, checkpoints: checkpoints}
	caches := &caches{
		context: t.context, rows: rows, recheck: recheck, keys: keys, zone: zone, conversions: conversions,
		engines: engines, cascades: cascades, triggers: triggers, clock: clock,
	}
	player := &player{
		target: t, checkpoints: checkpoints, rows: rows, replace: &replacement{target: t, rows: rows},
		variables: variables, loads: loads, leftOut: leftOut,
		dependencies: &dependencies{target: t, leftOut: leftOut, provider: providerTables{aux: t.aux}},
		limit:        &packetLimit{target: t, overrides: overrides, checkpoints: checkpoints, rows: rows},
		own:          &ownObjects{target: t},
	}
	mergeTables := &mergeTables{target: t, recheck: recheck, byDefinition: map[string]*mergeTable{}}
	planner := &planner{target: t, tables: mergeTables, keys: keys, own: player.own}
	lanes := &lanes{target: t, player: player, planner: planner, checkpoints: checkpoints, settings: settings}
	caches.lanes, caches.mergeTables = lanes, mergeTables
	dbaTables := &dbaTables{target: t, player: player, rows: rows}
	statements := &statements{
		leniency: &leniency{target: t, settings: settings, made: map[string]string{}},
		target:   t, settings: settings, zone: zone, conversions: conversions, variables: variables, loads: loads,
		temporaries: temporaries, rows: rows, caches: caches, clock: clock, dbaTables: dbaTables,
	}
	nonAtomic := &nonAtomic{
		target: t, checkpoints: checkpoints, player: player, statements: statements, rows: rows, variables: variables,
		temporaries: temporaries, engines: engines, overrides: overrides,
		accounts: &accountGuard{target: t, settings: settings}, dbaTables: dbaTables,
	}
	batches := &batches{
		target: t, checkpoints: checkpoints, settings: settings, player: player, statements: statements, rows: rows,
		keys: keys, recheck: recheck, engines: engines, cascades: cascades, triggers: triggers, caches: caches,
		nonAtomic: nonAtomic, dbaTables: dbaTables, planner: planner, lanes: lanes,
	}
	return &session{
		target: t, lock: &writerLock{target: t, checkpoints: checkpoints}, checkpoints: checkpoints,
		overrides: overrides, triggers: triggers, rows: rows, readOnly: &readOnly{target: t}, leftOut: leftOut,
		player: player, batches: batches, caches: caches, activity: &activity{conn: t.conn},
		stranded: &stranded{target: t}, lanes: lanes,
	}
}

func (s *session) Info() applier.Info {
	current := &s.checkpoints.current
	return applier.Info{
		Server: s.conn.Identity, Checkpoint: current.position, InDoubt: current.Intent != nil,
		Mode: s.rows.mode, Writable: s.readOnly.writable, Stranded: s.stranded.warning, Written: s.lanes.written,
	}
}

func (s *session) Lock(ctx context.Context) error {
	if err := s.lock.take(ctx); err != nil {
		return err
	}
	return s.checkpoints.load(ctx)
}

func (s *session) Init(ctx context.Context, at stream.Position) error {
	// An old primary under a new host name has only just been recognised.
	if err := s.Standby.KeepOutOfLog(ctx, s.conn); err != nil {
		return err
	}
	s.lanes.drop()
	if s.aux.conn != nil {
		if err := s.Standby.KeepOutOfLog(ctx, s.aux.conn); err != nil {
			return err
		}
	}
	return s.checkpoints.create(ctx, at)
}

func (s *session) Resume(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		s.overrides.undoLeftovers, s.returnLoans, s.triggers.recreate, s.rows.choose, s.readOnly.keep,
		s.stranded.look,
		s.player.own.load,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return s.leftOut.checkNewlyKept(ctx, s.checkpoints.current.position)
}

func (s *session) Apply(ctx context.Context, batch applier.Batch) (int, error) {
	if s.repaired {
		if err := s.returnLoans(ctx); err != nil {
			return 0, err
		}
		s.repaired = false
	}
	if err := s.stranded.look(ctx); err != nil {
		return 0, err
	}
	applied, err := s.batches.apply(ctx, batch)
	if errors.Is(err, applier.ErrFenced) {
		// So that Confirm sees the checkpoint as it is. Without a rollback the connection is lost, and Confirm fails.
		_ = s.player.rollBack(ctx)
	}
	return applied, err
}

func (s *session) Advance(ctx context.Context, to stream.Position) error {
	return s.checkpoints.advance(ctx, to)
}

func (s *session) Confirm(ctx context.Context) error { return s.checkpoints.confirm(ctx) }

func (s *session) Quiet(ctx context.Context) (bool, error) { return s.activity.quiet(ctx) }

func (s *session) KeepReadOnly(ctx context.Context) error {
	s.lanes.tidy(ctx)
	if err := s.stranded.look(ctx); err != nil {
		return err
	}
	return s.readOnly.keep(ctx)
}

func (s *session) Forget() {
	s.repaired = true
	clear(s.selection.setAside)
	s.caches.forgetAll()
}

func (s *session) Close() {
	s.player.loads.discard()
	s.rows.release()
	s.lanes.drop()
	s.close()
}
