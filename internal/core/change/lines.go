package change

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"
)

// LineEncoder turns records into JSON Lines, just as encoding/json would. It spells the common
// ones itself, as reflection takes five times as long as decoding them. Its zero value is ready.
type LineEncoder struct {
	line []byte
	// sql is the last statement, which many rows may share, and quotedSQL is that as JSON.
	sql       string
	quotedSQL []byte
}

// Encode returns a line, which is valid until the next call.
func (e *LineEncoder) Encode(r *Record) ([]byte, error) {
	if len(r.Edits)+len(r.Tables)+len(r.Renames)+len(r.Cascades)+len(r.Masked)+len(r.Reviews) > 0 ||
		r.Context != nil || !spellable(r.Time) || !spellable(r.ReadAt) {
		return appendEncoded(nil, *r)
	}
	if cap(e.line) > 1<<20 {
		e.line = nil // One huge row must not pin its memory.
	}
	e.line = append(e.line[:0], '{')
	e.optional(`"source":`, r.Source)
	e.text(`"position":`, r.Position)
	if r.Epoch != 0 {
		e.line = append(strconv.AppendUint(append(e.line, `"epoch":`...), uint64(r.Epoch), 10), ',')
	}
	e.optional(`"gtid":`, r.GTID)
	e.time(`"time":"`, r.Time)
	if !r.ReadAt.IsZero() {
		e.time(`"read_at":"`, r.ReadAt)
	}
	e.flag(`"skewed":true,`, r.Skewed)
	e.text(`"op":`, string(r.Op))
	e.optional(`"database":`, r.Database)
	e.optional(`"table":`, r.Table)
	if len(r.Key) > 0 {
		e.line = append(e.line, `"key":[`...)
		for _, column := range r.Key {
			e.text("", column)
		}
		e.close("],")
	}
	e.row(`"before":`, r.Before)
	e.row(`"after":`, r.After)
	e.statement(r.SQL)
	e.flag(`"derived":true,`, r.Derived)
	e.flag(`"unresolved":true,`, r.Unresolved)
	e.optional(`"erased":`, string(r.Erased))
	e.optional(`"copy_of":`, r.CopyOf)
	e.optional(`"note":`, r.Note)
	e.line = append(e.line, `"actor":{`...)
	e.optional(`"account":`, r.Actor.Account)
	e.optional(`"host":`, r.Actor.Host)
	e.optional(`"program":`, r.Actor.Program)
	e.text(`"evidence":`, r.Actor.Evidence)
	e.close("}}\n")
	return e.line, nil
}

func spellable(t time.Time) bool { return t.Location() == time.UTC && uint(t.Year()) <= 9999 }

// close takes the place of the last comma.
func (e *LineEncoder) close(end string) { e.line = append(e.line[:len(e.line)-1], end...) }

func (e *LineEncoder) text(name, value string) {
	e.line = append(appendText(append(e.line, name...), value), ',')
}

func (e *LineEncoder) optional(name, value string) {
	if value != "" {
		e.text(name, value)
	}
}

func (e *LineEncoder) flag(member string, set bool) {
	if set {
		e.line = append(e.line, member...)
	}
}

func (e *LineEncoder) time(name string, t time.Time) {
	e.line = append(t.AppendFormat(append(e.line, name...), time.RFC3339Nano), '"', ',')
}

func (e *LineEncoder) row(name string, row Row) {
	if row != nil {
		e.line = append(row.AppendJSON(append(e.line, name...)), ',')
	}
}

func (e *LineEncoder) statement(sql string) {
	if sql == "" {
		return
	}
	if sql != e.sql {
		e.sql, e.quotedSQL = sql, appendText(e.quotedSQL[:0], sql)
	}
	e.line = append(append(append(e.line, `"sql":`...), e.quotedSQL...), ',')
}

func appendText(out []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c >= 0x80 || needsEscape[c] {
			out, _ = appendEncoded(out, text) // A string cannot fail.
			return out[:len(out)-1]
		}
	}
	return append(append(append(out, '"'), text...), '"')
}

// appendEncoded ends the value with a newline.
func appendEncoded[T any](out []byte, value T) ([]byte, error) {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return buffer.Bytes(), err
}
