package archive

import (
	"fmt"

	"github.com/afterimage-db/afterimage/internal/base/journal"
)

// NoteCount counts the notes. They are for the trail and for lists, and stay in the journal. Decisions go by Noted.
func (s State) NoteCount() int { return len(s.notes) }

// EachNote visits the notes of a state from a number on, oldest first.
func (a *Archive) EachNote(state State, from int, visit func(Note) error) error {
	return journal.Pick(a.files, a.journalPath(), state.notes[min(from, len(state.notes)):], func(c Command) error {
		if c.Note == nil {
			return fmt.Errorf("%s has been replaced while the mirror ran; restart the mirror", a.journalPath())
		}
		return visit(*c.Note)
	})
}

// Notes returns those that a function wants, oldest first. With nil, it returns all.
func (a *Archive) Notes(wanted func(Note) bool) (notes []Note, err error) {
	err = a.EachNote(a.State(), 0, func(note Note) error {
		if wanted == nil || wanted(note) {
			notes = append(notes, note)
		}
		return nil
	})
	return notes, err
}
