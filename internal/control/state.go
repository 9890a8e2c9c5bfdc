package control

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Command is one change. Exactly one field after By is set, but see Grant.
type Command struct {
	Time time.Time `json:"time"`
	// Note words the change for the trail, with no secret.
	Note string `json:"note,omitempty"`
	// By is the user who asked for it, if one did.
	By change.Actor `json:"by,omitzero"`

	Add        *Source        `json:"add,omitempty"`
	Set        *Source        `json:"set,omitempty"`
	Remove     string         `json:"remove,omitempty"`
	Profile    *rules.Version `json:"profile,omitempty"`
	Window     *Window        `json:"window,omitempty"`
	Failover   *Failover      `json:"failover,omitempty"`
	User       *access.User   `json:"user,omitempty"`
	RemoveUser string         `json:"remove_user,omitempty"`
	// Grant comes with About, so that a node of an earlier release keeps its note and goes on.
	Grant *GrantChange `json:"grant,omitempty"`
	// Allowlist comes with About too.
	Allowlist *AllowlistChange `json:"allowlist,omitempty"`
	// About names what has changed outside this state, such as a node. Only the note is kept.
	About string `json:"about,omitempty"`
}

// Window is a span of one source's log in which some tables are not meant to change.
type Window struct {
	Name   string   `json:"name"`
	Source string   `json:"source"`
	Tables []string `json:"tables"`
	// To is zero while the window is open.
	From stream.Position `json:"from"`
	To   stream.Position `json:"to,omitzero"`
	// Opened and Closed are for people. Only the positions bound the window.
	Opened time.Time `json:"opened"`
	Closed time.Time `json:"closed,omitzero"`
}

// State is the result of the commands so far. A copy stays valid while the store moves on.
type State struct {
	Sources map[string]Source
	// Removed has the name and the id of each source that was.
	Removed  []Source
	Profiles rules.History
	Windows  map[string]Window
	Users    map[string]access.User
	// Allowlist has where alerts may go, and AllowlistRevision counts its changes.
	Allowlist         receiver.Allowlist
	AllowlistRevision int
	// Failovers are oldest first, each at its latest step.
	Failovers []Failover
	// Actions has a record of each command. No rule can drop one.
	Actions []change.Record
	authors map[alertKey]alertAuthor
}

func newState() State {
	return State{Sources: map[string]Source{}, Windows: map[string]Window{}, Users: map[string]access.User{},
		authors: map[alertKey]alertAuthor{}}
}

// SortedSources returns every source, by name.
func (s State) SortedSources() []Source {
	return slices.SortedFunc(maps.Values(s.Sources), func(a, b Source) int { return strings.Compare(a.Name, b.Name) })
}

func (s State) after(c Command) (next State, err error) {
	action := change.Record{
		Time: c.Time.Truncate(time.Microsecond), Op: change.Admin, Note: c.Note, Actor: c.By.OrNobody(),
	}
	grants := s.Grants(c.Time)
	switch {
	case c.Grant != nil:
		s.changeGrants(*c.Grant, c.Time)
	case c.Allowlist != nil:
		s.changeAllowlist(*c.Allowlist)
	case c.About != "":
	case c.Profile != nil:
		s.addVersion(*c.Profile, c.By.Account)
	case c.Failover != nil:
		s.Failovers, action.Source = s.withFailover(*c.Failover), c.Failover.Source
	case c.User != nil:
		user := *c.User
		s.Users, user.Grants = maps.Clone(s.Users), s.Users[user.Name].Grants
		s.Users[user.Name] = user
	case c.RemoveUser != "":
		s.removeUser(c.RemoveUser)
	case c.Window != nil:
		s.Windows = maps.Clone(s.Windows)
		s.Windows[c.Window.Name], action.Source = *c.Window, c.Window.Source
	default:
		action.Source, err = s.changeSource(c)
		action.Note = cmp.Or(c.Note, "the source was added, changed or removed")
	}
	if c.User != nil || c.RemoveUser != "" || c.Remove != "" {
		action.Note += s.endLapsedGrants(grants)
	}
	s.Actions = append(s.Actions, action)
	return s, err
}

func (s *State) changeSource(c Command) (name string, err error) {
	name, settings := c.Remove, cmp.Or(c.Add, c.Set)
	if settings != nil {
		name = settings.Name
	}
	if _, exists := s.Sources[name]; exists && c.Add != nil {
		return name, fmt.Errorf("add %s: %w; choose another name, or change it with `afterimage source set`", name,
			ErrExists)
	} else if !exists && c.Add == nil {
		return name, NoSource(name)
	}
	s.Sources = maps.Clone(s.Sources)
	if settings != nil {
		s.Sources[name] = *settings
		return name, nil
	}
	s.Removed = append(slices.Clip(s.Removed), Source{Name: name, ID: s.Sources[name].ID})
	delete(s.Sources, name)
	s.Failovers = slices.DeleteFunc(slices.Clone(s.Failovers), func(f Failover) bool { return f.Source == name })
	s.Windows = maps.Clone(s.Windows)
	maps.DeleteFunc(s.Windows, func(_ string, w Window) bool { return w.Source == name })
	// The name may be used again, for other data.
	s.Users = maps.Clone(s.Users)
	maps.DeleteFunc(s.Users, func(_ string, u access.User) bool {
		return u.Role == access.Replica && slices.Contains(u.Sources, name)
	})
	return name, nil
}

// checkSource refuses a command that was under way when its source was removed, as the name may be used again.
func (s State) checkSource(c Command) error {
	var name string
	switch {
	case c.Set != nil:
		name = c.Set.Name
	case c.Failover != nil:
		name = c.Failover.Source
	case c.Window != nil:
		name = c.Window.Source
	case c.User != nil && c.User.Role == access.Replica:
		name = c.User.Sources[0]
	default:
		return nil
	}
	if source, exists := s.Sources[name]; !exists || c.Set != nil && c.Set.ID != source.ID {
		return NoSource(name)
	}
	return nil
}

func (s *State) replay(c Command) (err error) {
	*s, err = s.after(c)
	return err
}
