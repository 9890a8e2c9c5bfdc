package engine

import (
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/when"
)

// Sync is how long a source's commits wait for the mirror. Zero is not at all.
type Sync struct {
	// Strict has them wait for as long as it takes.
	Strict  bool          `json:"strict,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
}

// ParseSync reads off, strict, or a length of time.
func ParseSync(text string) (Sync, error) {
	const longest = 24 * time.Hour
	word := strings.ToLower(strings.TrimSpace(text))
	if word == "off" || word == "strict" {
		return Sync{Strict: word == "strict"}, nil
	}
	timeout, err := when.Age(word)
	if err != nil {
		return Sync{}, fmt.Errorf("%q is neither off, strict, nor a length of time such as 5s", text)
	}
	if timeout > longest || timeout%time.Millisecond != 0 {
		return Sync{}, fmt.Errorf("a server cannot wait for %q; give whole milliseconds, up to 1d, or strict", text)
	}
	return Sync{Timeout: timeout}, nil
}

// On reports whether commits wait at all.
func (s Sync) On() bool { return s != Sync{} }

func (s Sync) String() string {
	switch {
	case s.Strict:
		return "strict"
	case s.On():
		return s.Timeout.String()
	}
	return "off"
}

// Lapse is a time in which a source could confirm commits that the mirror lacked, though Sync was on.
type Lapse struct {
	From time.Time `json:"from"`
	// To is zero while it lasts.
	To    time.Time `json:"to,omitzero"`
	Cause string    `json:"cause"`
}
