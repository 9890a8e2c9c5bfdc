package control

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// DefaultStandby is the name of the one that `source --standby` gives.
const DefaultStandby = archive.DefaultStandby

// Standby is the settings of one. They outlast the promotion of its server, for the next that takes its name.
type Standby struct {
	Name string `json:"name"`
	// DSN is empty while it has no server.
	DSN string `json:"dsn,omitempty"`
	// Named is when it last became another server, or none.
	Named  time.Time `json:"named,omitzero"`
	Paused bool      `json:"paused,omitempty"`
	// Apply is "replay" or "sql", or empty to let the applier choose.
	Apply string `json:"apply,omitempty"`
	// Delay keeps it so far behind.
	Delay time.Duration `json:"delay,omitempty"`
	// Include and Exclude are patterns of the tables that it keeps.
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

// storedStandbys is the form in which the journal has a source's, and is read through Source's methods alone.
// The default's fields lie where releases that knew no other have them, and those releases refuse the rest by name.
type storedStandbys struct {
	DefaultDSN     string        `json:"standby,omitempty"`
	DefaultNamed   time.Time     `json:"standby_named,omitzero"`
	DefaultPaused  bool          `json:"paused,omitempty"`
	DefaultApply   string        `json:"apply,omitempty"`
	DefaultDelay   time.Duration `json:"delay,omitempty"`
	DefaultInclude []string      `json:"include,omitempty"`
	DefaultExclude []string      `json:"exclude,omitempty"`
	// OtherStandbys are sorted by name.
	OtherStandbys []Standby `json:"standbys,omitempty"`
}

// AllStandbys returns the default, and then the others by name, whether or not they have a server.
func (s storedStandbys) AllStandbys() []Standby {
	return append([]Standby{{
		Name: DefaultStandby, DSN: s.DefaultDSN, Named: s.DefaultNamed, Paused: s.DefaultPaused, Apply: s.DefaultApply,
		Delay: s.DefaultDelay, Include: s.DefaultInclude, Exclude: s.DefaultExclude,
	}}, s.OtherStandbys...)
}

// Standbys returns those that have a server.
func (s storedStandbys) Standbys() []Standby {
	return slices.DeleteFunc(s.AllStandbys(), func(standby Standby) bool { return standby.DSN == "" })
}

// Standby returns the one with a name. If there is none, that has only the name.
func (s storedStandbys) Standby(name string) Standby {
	for _, standby := range s.AllStandbys() {
		if standby.Name == name {
			return standby
		}
	}
	return Standby{Name: name}
}

// SetStandby adds or replaces one. Copies of the source stay as they are.
func (s *storedStandbys) SetStandby(b Standby) {
	if b.Name == DefaultStandby {
		*s = storedStandbys{b.DSN, b.Named, b.Paused, b.Apply, b.Delay, b.Include, b.Exclude, s.OtherStandbys}
		return
	}
	s.RemoveStandby(b.Name)
	s.OtherStandbys = append(s.OtherStandbys, b)
	slices.SortFunc(s.OtherStandbys, func(a, b Standby) int { return strings.Compare(a.Name, b.Name) })
}

// RemoveStandby forgets one's server and settings.
func (s *storedStandbys) RemoveStandby(name string) {
	if name == DefaultStandby {
		s.SetStandby(Standby{Name: name, Named: s.DefaultNamed})
	}
	s.OtherStandbys = slices.DeleteFunc(slices.Clone(s.OtherStandbys), func(b Standby) bool { return b.Name == name })
}

// CheckStandbyName refuses one that would not do in a URL or a command line, or that could be taken for another.
func (s storedStandbys) CheckStandbyName(name string) error {
	for _, other := range s.AllStandbys() {
		if other.Name != name && strings.EqualFold(other.Name, name) {
			return fmt.Errorf("%q differs from the name %s only in letter case; write that, or choose another",
				name, other.Name)
		}
	}
	return checkName(name, "standby")
}
