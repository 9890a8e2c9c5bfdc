package seal

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

// Kept is a seal that was kept elsewhere.
type Kept struct {
	text   string
	rounds int64
	time   string
}

// ParseKept reads what Sealer.Newest returned, also after an editor or a mail program has had it.
func ParseKept(text string) (*Kept, error) {
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	if len(lines) == 5 && lines[0] == origin {
		if rounds, err := strconv.ParseInt(lines[1], 10, 64); err == nil && rounds > 0 {
			return &Kept{
				text: strings.Join(lines[:4], "\n") + "\n\n" + lines[4] + "\n", rounds: rounds, time: lines[3],
			}, nil
		}
	}
	return nil, errors.New("this is not a seal; give a file with the output of one `afterimage audit seal`, whole")
}

// Anchor is what a seal says of the history, without its signature. It counts only where nobody can have changed it.
type Anchor struct {
	Rounds int64
	Root   tlog.Hash
	// Place says where it is kept, and Time since when.
	Place string
	Time  time.Time
}

// AnchorOf reads a seal.
func AnchorOf(seal string) (a Anchor, err error) {
	kept, err := ParseKept(seal)
	if err != nil {
		return a, err
	}
	a.Rounds = kept.rounds
	a.Root, err = tlog.ParseHash(strings.Split(kept.text, "\n")[2])
	return a, err
}

// Against is what a data folder is held against, beside its own seals. Either may be nil.
type Against struct {
	Kept *Kept
	// Anchors are in the order of their rounds.
	Anchors iter.Seq2[Anchor, error]
}

// anchorCheck holds each round against the anchors of its number.
type anchorCheck struct {
	next func() (Anchor, error, bool)
	// ahead is the first that has not been reached, if has.
	ahead Anchor
	has   bool
	err   error
	// matched counts those that hold. broken is the first that does not.
	matched int64
	broken  *Anchor
}

func newAnchorCheck(anchors iter.Seq2[Anchor, error]) (_ *anchorCheck, stop func()) {
	if anchors == nil {
		return &anchorCheck{}, func() {}
	}
	a := &anchorCheck{}
	a.next, stop = iter.Pull2(anchors)
	a.advance()
	return a, stop
}

func (a *anchorCheck) advance() {
	a.ahead, a.err, a.has = a.next()
	a.has = a.has && a.err == nil
}

func (a *anchorCheck) reach(h head) {
	for ; a.has && a.ahead.Rounds <= h.rounds; a.advance() {
		if a.ahead.Rounds == h.rounds && a.ahead.Root == h.root {
			a.matched++
		} else if a.broken == nil {
			a.broken = new(a.ahead)
		}
	}
}

// finding is for a history that has ended.
func (a *anchorCheck) finding(rounds int64) string {
	switch {
	case a.broken != nil:
		return fmt.Sprintf("the history has been rolled back or rebuilt: its seal number %d is not the one that was "+
			"locked on %s, as %s", a.broken.Rounds, a.broken.Time.UTC().Format(time.RFC3339), a.broken.Place)
	case a.has && a.ahead.Rounds > rounds:
		return fmt.Sprintf("the history has been rolled back, unless this is a copy from before %s: the seal number "+
			"%d was locked then, as %s, and the seals end at number %d; up to there they agree with all that is locked",
			a.ahead.Time.UTC().Format(time.RFC3339), a.ahead.Rounds, a.ahead.Place, rounds)
	}
	return ""
}
