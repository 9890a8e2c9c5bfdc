package alert

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// part is a piece of a message that is too long. The texts of all of them, in order, are that message.
type part struct {
	ID    string `json:"id"`
	Of    string `json:"of"`
	Part  int    `json:"part"`
	Parts int    `json:"parts"`
	Text  string `json:"text"`
}

// divide returns a message that is too long as a shortened one and its parts, none of more than room bytes.
func divide(body []byte, room int) (short []byte, parts [][]byte, err error) {
	var m message
	if err := json.Unmarshal(body, &m); err != nil {
		return nil, nil, err
	}
	const frame = 100           // A part's names, numbers and punctuation.
	id, _ := json.Marshal(m.ID) // A string always can be.
	texts := cut(body, max(room-frame-2*len(id), frame))
	for i, text := range texts {
		encoded, err := encode(part{fmt.Sprintf("%s#%d", m.ID, i+1), m.ID, i + 1, len(texts), text})
		if err != nil {
			return nil, nil, err
		}
		parts = append(parts, encoded)
	}
	m.Truncated, m.Parts = true, len(parts)
	short, err = m.shorten(room)
	return short, parts, err
}

// cut splits JSON between characters, into texts that take at most room bytes each when they are quoted.
func cut(body []byte, room int) (texts []string) {
	start, size := 0, 0
	for at := 0; at < len(body); {
		char, width := utf8.DecodeRune(body[at:])
		quoted := width
		switch char {
		case '"', '\\':
			quoted = 2
		case '\u2028', '\u2029':
			quoted = 6
		}
		if size+quoted > room {
			texts, start, size = append(texts, string(body[start:at])), at, 0
		}
		at, size = at+width, size+quoted
	}
	return append(texts, string(body[start:]))
}

// shorten cuts the longest values first, then leaves out all columns but the key's, and at last those too.
func (m message) shorten(room int) ([]byte, error) {
	const shortest = 32
	for longest := room; longest >= shortest; longest /= 2 {
		m.clip(longest)
		if body, err := encode(m); err != nil || len(body) <= room {
			return body, err
		}
	}
	if m.Summary != nil {
		m.Summary = &summary{Changes: m.Summary.Changes, Unlisted: m.Summary.Changes}
	}
	notKey := func(field change.Field) bool { return !slices.Contains(m.Key, field.Name) }
	m.Record = change.Record{
		Source: m.Source, Position: m.Position, Epoch: m.Epoch, GTID: m.GTID, Time: m.Time, ReadAt: m.ReadAt,
		Skewed: m.Skewed, Op: m.Op, Database: m.Database, Table: m.Table, SQL: m.SQL, Actor: m.Actor, Key: m.Key,
		Before: slices.DeleteFunc(m.Before, notKey), After: slices.DeleteFunc(m.After, notKey), Erased: m.Erased,
	}
	if body, err := encode(m); err != nil || len(body) <= room {
		return body, err
	}
	m.Profiles, m.Record = nil, change.Record{Source: m.Source, Position: m.Position, Time: m.Time, Op: m.Op}
	return encode(m)
}

func (m *message) clip(longest int) {
	clip := func(text *string) {
		if len(*text) > longest {
			*text = strings.ToValidUTF8((*text)[:longest], "") + "…"
		}
	}
	clip(&m.SQL)
	clip(&m.Note)
	for _, row := range []change.Row{m.Before, m.After, m.Context} {
		for i := range row {
			clip(&row[i].Value)
		}
	}
	for i := range m.Edits {
		clip(&m.Edits[i].Value)
	}
}
