package engine

import (
	"slices"
	"strings"
)

// ServerSettings are what a drill must know of a server. They hold no password and no hash of one.
type ServerSettings struct {
	MariaDB       bool          `json:"mariadb"`
	Version       int           `json:"version"`
	ReadOnlyState ReadOnlyState `json:"posture"`
	// Login is the account that was asked, and Lacks is what it would need to fence or to promote the server.
	Login string   `json:"login"`
	Lacks []string `json:"lacks"`
	// Each list has the server's items in order. A setting's state is its value, and an event's its status.
	Settings Items `json:"settings"`
	Accounts Items `json:"accounts"`
	Triggers Items `json:"triggers"`
	Events   Items `json:"events"`
	// Hidden says which of the lists the account may not see in full.
	Hidden []string `json:"hidden"`

	// An agent of the first release sends none of the rest.

	// Complete says that the rest is there, and the replication in ReadOnlyState.
	Complete bool `json:"complete,omitempty"`
	// Synced says that its commits wait for the mirror.
	Synced bool `json:"synced,omitempty"`
	// Caller is the host from which the server has seen Login come.
	Caller string `json:"caller,omitempty"`
	// Replicas are those that are fetching its log, but for agents.
	Replicas []string `json:"replicas,omitempty"`
	// Forgoes is what Login does without, of all that its role has a use for.
	Forgoes []string `json:"forgoes,omitempty"`
	// Successor is the account that would log in after a switchover, if the server has one.
	Successor *Successor `json:"successor,omitempty"`
	// Extensions are not sent by an agent of an earlier release.
	Extensions Extensions `json:"extensions,omitzero"`
}

// Extensions are the engines, plugins and the like that a server has. Hidden says how the names of those begin that
// the account may not see.
type Extensions struct {
	Has    Items    `json:"has,omitempty"`
	Hidden []string `json:"hidden,omitempty"`
}

// Setting returns the value of one, which is empty if the server lacks it.
func (s ServerSettings) Setting(name string) string {
	value, _ := s.Settings.Find(name)
	return value
}

// User is the name in Login, without its host.
func (s ServerSettings) User() string { return s.Login[:max(strings.LastIndexByte(s.Login, '@'), 0)] }

// Item is one named thing.
type Item struct {
	Name  string `json:"name"`
	State string `json:"state"`
}

// Items is a list of them.
type Items []Item

// Find returns the state of the item with a name, and whether there is one.
func (items Items) Find(name string) (string, bool) {
	i := slices.IndexFunc(items, func(item Item) bool { return item.Name == name })
	if i < 0 {
		return "", false
	}
	return items[i].State, true
}

// Successor is the account that a server has for the role which it does not need until a switchover.
type Successor struct {
	Login  string `json:"login"`
	Locked bool   `json:"locked,omitempty"`
	// Lacks and Forgoes are as in ServerSettings.
	Lacks   []string `json:"lacks,omitempty"`
	Forgoes []string `json:"forgoes,omitempty"`
}
