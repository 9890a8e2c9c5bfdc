package applier

import (
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// Label words one standby in messages and remedies.
type Label struct {
	Source string
	// Name is empty while the default is its source's only standby, which then needs none.
	Name string
}

func (l Label) String() string { return strings.TrimSpace("the standby " + l.Name) }

// Target returns the arguments with which a command, such as verify, picks it.
func (l Label) Target() string {
	if l.Name == "" {
		return l.Source
	}
	return l.Source + " --target " + l.Name
}

// Set returns the command that changes its settings.
func (l Label) Set() string {
	if archive.StoredStandby(l.Name) == "" {
		return "afterimage source set " + l.Source
	}
	return fmt.Sprintf("afterimage standby set %s %s", l.Source, l.Name)
}

// SetServer returns the command that gives it a server.
func (l Label) SetServer() string {
	if archive.StoredStandby(l.Name) == "" {
		return l.Set() + " --standby DSN"
	}
	return l.Set() + " --dsn DSN"
}

// Say puts the name before a text that is read among those about other standbys, unless it is there.
func (l Label) Say(text string) string {
	if l.Name == "" || text == "" {
		return text
	}
	return l.Name + ": " + strings.TrimPrefix(text, l.Name+": ")
}

// Wrap is Say for an error, which may be nil.
func (l Label) Wrap(err error) error {
	if l.Name == "" || err == nil {
		return err
	}
	return fmt.Errorf("%s: %w", l.Name, err)
}
