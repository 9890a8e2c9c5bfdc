package ingest

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// outageTransit is how long an outage's own connection may be behind the agent's answer that tells of it.
const outageTransit = time.Second

// Outages holds what agents say of servers that are down. A report lasts as long as its connection.
type Outages struct {
	source *source.Source
	link   *Link
	blind  *blindSpots
	// reports is replaced, and never changed.
	reports watch.Value[[]outageReport]
	// Count is of those that were the source's.
	Count atomic.Int64
}

type outageReport struct {
	wire.Outage
	from *wire.Hello
}

// put replaces an agent's report, or with a zero outage withdraws it.
func (o *Outages) put(from *wire.Hello, outage wire.Outage) {
	o.reports.Update(func(reports *[]outageReport) {
		*reports = slices.DeleteFunc(slices.Clone(*reports), func(r outageReport) bool { return r.from == from })
		if outage.Down() {
			*reports = append(*reports, outageReport{outage, from})
		}
	})
}

// serve takes an agent's reports until it hangs up.
func (o *Outages) serve(ctx context.Context, conn *wire.Conn, hello *wire.Hello) {
	defer conn.Close()
	ctx, release, err := o.source.Use(ctx)
	if err != nil {
		return
	}
	defer release()
	defer context.AfterFunc(ctx, conn.Close)()
	defer o.put(hello, wire.Outage{})
	var logged wire.OutageKind
	for o.source.Settings.Get().Admits(hello.Secret) {
		m, err := conn.Receive()
		if err != nil {
			break
		}
		if m.Outage == nil {
			continue
		}
		o.put(hello, *m.Outage)
		if m.Outage.Kind == logged || !o.speaksForSource(hello) {
			continue
		}
		if logged == "" {
			o.Count.Add(1)
		}
		logged = m.Outage.Kind
		o.noteLogin()
		o.source.Log.Warn("the source is down", "state", api.SourceDown, "kind", logged, "cause", m.Outage.Cause)
	}
	if logged != "" && ctx.Err() == nil {
		o.source.Log.Info("the agent no longer reports the source as down")
		o.put(hello, wire.Outage{})
		o.noteLogin()
	}
}

func (o *Outages) noteLogin() {
	if err := o.blind.noteLogin(o.Current().Kind == wire.Refused); err != nil {
		o.source.Log.Warn("cannot record whether the source refuses the agent's login", "cause", err)
	}
}

// speaksForSource is false for a rival of the agent that is shipping, and for an old source's agent.
func (o *Outages) speaksForSource(hello *wire.Hello) bool {
	if v := o.link.State.Get().Agent; v != nil {
		return v.Hello.Agent == hello.Agent
	}
	state := o.source.Archive.State()
	return !o.source.IsOldPrimary(state.Server(hello.Server)) && (!hello.StandsBy || state.IsSource(hello.Server)) &&
		(hello.Server != "" || !state.Epoch(state.Received).Promoted)
}

// Current returns why the source is down, or zero.
func (o *Outages) Current() wire.Outage { return o.among(o.reports.Get()) }

func (o *Outages) among(reports []outageReport) wire.Outage {
	for _, report := range reports {
		if o.speaksForSource(report.from) {
			return report.Outage
		}
	}
	return wire.Outage{}
}

// Await lets the state catch up with an answer, so that what a command prints next agrees with it.
func (o *Outages) Await(ctx context.Context, down bool) {
	ctx, cancel := context.WithTimeout(ctx, outageTransit)
	defer cancel()
	for {
		reports, changed := o.reports.Watch()
		if o.among(reports).Down() == down {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func DescribeOutage(name string, outage wire.Outage) string {
	if outage.Kind == wire.Refused {
		return fmt.Sprintf("the source refuses the agent's login (%s), "+
			"so changes get no account and it could not be fenced; mend the account, "+
			"or put the new password into the agent's --dsn-file, or restart the agent with it", outage.Cause)
	}
	return fmt.Sprintf("the agent cannot reach the source (%s); start the server or mend the way to it, "+
		"or if it is lost, run `afterimage promote %s`", outage.Cause, name)
}
