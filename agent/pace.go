package agent

import "time"

// Each block costs the source's host a few wake-ups, whatever its size. So while a log grows
// fast and in many steps, the agent lets bytes gather. A quiet one is shipped commit by commit.
const (
	// DefaultGather is short, since a lost host takes with it what has gathered.
	DefaultGather = 5 * time.Millisecond
	paceWindow    = 250 * time.Millisecond
	// A window is busy with so many steps, or with a sixth of them and so many bytes.
	busySteps = 150
	busyBytes = 256 << 10
)

// pace tells a busy log from a quiet one. It has no clock of its own.
type pace struct {
	began time.Time
	steps int
	bytes int64
	// calmBelow is how many bytes a window must have for gathering to go on. It is zero while there is none.
	calmBelow int64
}

// gathers takes note of one step, and reports whether to pause before the next.
func (p *pace) gathers(now time.Time, bytes int64) bool {
	p.steps, p.bytes = p.steps+1, p.bytes+bytes
	if length := now.Sub(p.began); length >= paceWindow {
		scale := float64(paceWindow) / float64(length)
		steps, grown := int(float64(p.steps)*scale), int64(float64(p.bytes)*scale)
		switch {
		case grown < p.calmBelow:
			p.calmBelow = 0
		case p.calmBelow == 0 && (steps >= busySteps || steps >= busySteps/6 && grown >= busyBytes):
			p.calmBelow = min(grown, busyBytes) * 3 / 4
		}
		p.began, p.steps, p.bytes = now, 0, 0
	}
	return p.calmBelow > 0
}
