package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/link/wire"
)

const (
	askEvery = 150 * time.Millisecond
	// ownFirst goes to the addresses that the agent was given, as those that it has learned may be out of its reach.
	ownFirst = 300 * time.Millisecond
)

// locator finds the one mirror, or the node that leads.
type locator struct {
	given  []string
	dialer *wire.Dialer
	// members are the addresses of a cluster's nodes, as one of them has told.
	members watch.Value[[]string]
	// leader is the address at which a mirror was last found.
	leader watch.Value[string]
}

// mirrors returns the addresses that the agent was given, and then those that it has learned.
func (l *locator) mirrors() []string {
	addresses := slices.Clone(l.given)
	if members := l.members.Get(); len(members) > 1 {
		addresses = append(addresses, slices.DeleteFunc(slices.Clone(members), func(address string) bool {
			return slices.Contains(l.given, address)
		})...)
	}
	return addresses
}

func (l *locator) find(ctx context.Context) (address string, err error) {
	address = l.given[0]
	if len(l.mirrors()) > 1 {
		address, err = l.locate(ctx, 0)
	}
	if err == nil {
		l.leader.Set(address)
	}
	return address, err
}

func (l *locator) dial(ctx context.Context, dialer wire.Dialer) (link wire.Link, welcome wire.Welcome, err error) {
	address, err := l.find(ctx)
	if err != nil {
		return nil, wire.Welcome{}, err
	}
	link, welcome, err = dialer.Dial(ctx, address)
	if refusal, refused := errors.AsType[*wire.Failure](err); refused && refusal.Members != nil {
		l.members.Set(refusal.Members)
	}
	if err != nil {
		err = fmt.Errorf("mirror %s: %w", address, err)
	}
	return link, welcome, err
}

// locate asks all nodes at once, so that one that hangs costs no time, until one leads in a term no earlier than the
// given one.
func (l *locator) locate(ctx context.Context, term uint64) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.Silence)
	defer cancel()
	for {
		addresses := l.mirrors()
		leader, err := l.locateAmong(ctx, addresses, term)
		if err == nil || ctx.Err() != nil || slices.Equal(addresses, l.mirrors()) {
			return leader, err
		}
	}
}

// locateAmong gives up early if it learns of another node.
func (l *locator) locateAmong(ctx context.Context, addresses []string, term uint64) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	leaders, problems := make(chan string, len(addresses)), make([]error, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			problems[i] = errors.New("it does not answer")
			if i >= len(l.given) {
				retry.Pause(ctx, ownFirst)
			}
			for ; ctx.Err() == nil && !wire.IsFinal(problems[i]); retry.Pause(ctx, askEvery) {
				leadership, err := l.dialer.Ask(ctx, address)
				switch {
				case err == nil && leadership.Leads && leadership.Term >= term:
					leaders <- address
					cancel()
				case err == nil:
					problems[i] = errors.New("it does not lead")
				case ctx.Err() == nil:
					problems[i] = err
				}
				if len(leadership.Members) > 1 && slices.ContainsFunc(leadership.Members, func(member string) bool {
					return !slices.Contains(addresses, member)
				}) {
					// Nodes may disagree, so none is forgotten before a leader names them.
					l.members.Update(func(members *[]string) {
						*members = slices.Compact(slices.Sorted(slices.Values(slices.Concat(*members,
							leadership.Members))))
					})
					cancel()
				}
			}
		})
	}
	asking.Wait()
	if len(leaders) > 0 {
		return <-leaders, nil
	}
	// One node that has lost its data folder must not stop the agent.
	failure := &wire.Failure{Message: "no mirror takes agents", Final: true}
	for i, problem := range problems {
		failure.Message += fmt.Sprintf("; %s: %v", addresses[i], problem)
		failure.Final = failure.Final && wire.IsFinal(problem)
	}
	return "", failure
}

// watchLeader ends a link whose mirror has fallen silent, once another node leads. That is long before the link would
// time out.
func (s *shipment) watchLeader(ctx context.Context) error {
	for {
		leadership, heard := s.leadership.Watch()
		var silence <-chan time.Time
		if len(leadership.Members) > 1 {
			silence = time.After(3 * wire.LeadershipEvery)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-heard:
		case <-silence:
			if successor, err := s.locateUntil(ctx, heard, leadership.Term+1); err == nil {
				return fmt.Errorf("the node at %s has taken over", successor)
			}
		}
	}
}

func (s *shipment) locateUntil(ctx context.Context, heard <-chan struct{}, term uint64) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-heard:
			cancel()
		case <-ctx.Done():
		}
	}()
	return s.locator.locate(ctx, term)
}
