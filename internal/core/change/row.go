package change

import (
	"bytes"
	"encoding/json"
	"errors"
)

// Row holds the columns that the log has, in the table's order.
type Row []Field

// Field is one named value.
type Field struct {
	Name  string
	Value string
	Null  bool
}

// Get returns the field of the given name.
func (r Row) Get(name string) (Field, bool) {
	for _, field := range r {
		if field.Name == name {
			return field, true
		}
	}
	return Field{}, false
}

// MarshalJSON writes an object whose members keep the columns' order.
func (r Row) MarshalJSON() ([]byte, error) { return r.AppendJSON(nil), nil }

// AppendJSON is MarshalJSON into a buffer.
func (r Row) AppendJSON(out []byte) []byte {
	out = append(out, '{')
	for i, field := range r {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(appendJSONString(out, field.Name), ':')
		if field.Null {
			out = append(out, "null"...)
		} else {
			out = appendJSONString(out, field.Value)
		}
	}
	return append(out, '}')
}

// UnmarshalJSON reads what MarshalJSON writes.
func (r *Row) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return errors.Join(errors.New("a row must be a JSON object"), err)
	}
	*r = Row{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		var value *string
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		name, _ := token.(string) // Within an object, nothing else can come here.
		field := Field{Name: name, Null: value == nil}
		if value != nil {
			field.Value = *value
		}
		*r = append(*r, field)
	}
	return nil
}

// appendJSONString quotes valid UTF-8. A row has many short strings, and an encoder for each is slow.
func appendJSONString(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	plain := 0
	for i := range len(text) {
		c := text[i]
		if !needsEscape[c] {
			continue
		}
		out, plain = append(out, text[plain:i]...), i+1
		switch {
		case c == '\n':
			out = append(out, '\\', 'n')
		case c < ' ':
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			out = append(out, '\\', c)
		}
	}
	return append(append(out, text[plain:]...), '"')
}

var needsEscape = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || c == '"' || c == '\\'
	}
	return table
}()
