package jsonb

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
)

// AppendEditedText is AppendEdited for a document of which only the server's text is at hand.
func (s Style) AppendEditedText(dst, text []byte, edits []Edit) ([]byte, error) {
	top, _, err := readPrinted(text, 0)
	if err != nil {
		return dst, err
	}
	return s.appendEdited(dst, top, len(text), edits)
}

// readPrinted reads one value, and returns what follows it.
func readPrinted(text []byte, depth int) (n node, rest []byte, err error) {
	if len(text) == 0 || depth > maxDepth {
		return n, nil, errDamaged
	}
	if text[0] != '{' && text[0] != '[' {
		end := scalarEnd(text)
		if end == 0 {
			return n, nil, errDamaged
		}
		return node{value: value{tag: literal}, printed: text[:end]}, text[end:], nil
	}
	n = node{value: value{tag: smallArray}, opened: true}
	if text[0] == '{' {
		n.tag = smallObject
	}
	for rest = text[1:]; len(rest) > 0; rest = bytes.TrimLeft(rest, ", ") {
		if rest[0] == '}' || rest[0] == ']' {
			return n, rest[1:], nil
		}
		var key string
		if n.tag.isObject() {
			end := scalarEnd(rest)
			if err := json.Unmarshal(rest[:end], &key); err != nil {
				return n, nil, err
			}
			rest = bytes.TrimLeft(rest[end:], ": ")
		}
		var member node
		if member, rest, err = readPrinted(rest, depth+1); err != nil {
			return n, nil, err
		}
		member.key = []byte(key)
		n.members = append(n.members, member)
	}
	return n, nil, errDamaged
}

func scalarEnd(text []byte) int {
	quoted := text[0] == '"'
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case !quoted && (c == ',' || c == ']' || c == '}'):
			return i
		case quoted && c == '\\':
			i++
		case quoted && c == '"' && i > 0:
			return i + 1
		}
	}
	return len(text)
}

// SurvivesText reports whether the server reads the text of a sound document back as the same.
func SurvivesText(doc []byte) bool { return root(doc).survivesText() }

// AppendString appends the text of a string.
func (s Style) AppendString(dst, raw []byte) []byte {
	p := printer{text: dst, style: s}
	p.quote(raw)
	return p.text
}

// AppendDouble appends the text of a double.
func (s Style) AppendDouble(dst []byte, f float64) ([]byte, error) {
	p := printer{text: dst, style: s}
	err := p.fixed(doubleTag, binary.LittleEndian.AppendUint64(nil, math.Float64bits(f)))
	return p.text, err
}

// AppendOpaque appends the text of bytes that came from a column of some type.
func (s Style) AppendOpaque(dst []byte, columnType byte, raw []byte) []byte {
	p := printer{text: dst, style: s}
	p.base64(columnType, raw)
	return p.text
}
