package fold

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Edit is one step of a partial JSON update.
type Edit struct {
	Column string `json:"column"`
	Op     string `json:"op"`
	Path   string `json:"path"`
	Value  string `json:"value"`
}

var (
	// A leg is [7], [last], [last-1], ."quoted key" or .key.
	pathLeg     = regexp.MustCompile(`^(?:\[(last)?(-?\d+)?\]|\.("(?:[^"\\]|\\.)*")|\.([^.\[]+))`)
	errNoTarget = errors.New("the document has no such place")
)

func (e Edit) applyTo(c cell) (cell, error) {
	if c.kind == absent {
		return c, nil
	}
	document, err := parseJSON(c.text)
	if err != nil {
		return c, err
	}
	var value any
	if e.Op != "remove" {
		if value, err = parseJSON(e.Value); err != nil {
			return c, err
		}
	}
	if document, err = e.change(document, strings.TrimPrefix(e.Path, "$"), value); err != nil {
		return c, err
	}
	text, err := json.Marshal(document)
	return cell{edited, string(text)}, err
}

// change returns node with the edit made at path.
func (e Edit) change(node any, path string, value any) (any, error) {
	if path == "" {
		return value, nil
	}
	leg := pathLeg.FindStringSubmatch(path)
	if leg == nil {
		return nil, errors.New("the path cannot be read")
	}
	rest := path[len(leg[0]):]
	if object, ok := node.(map[string]any); ok && path[0] == '.' {
		key := leg[4]
		if leg[3] != "" {
			if err := json.Unmarshal([]byte(leg[3]), &key); err != nil {
				return nil, err
			}
		}
		return object, e.changeMember(object, key, rest, value)
	}
	if array, ok := node.([]any); ok && path[0] == '[' {
		at, _ := strconv.Atoi(leg[2]) // Only [last] has no number.
		if leg[1] != "" {
			at += len(array) - 1
		}
		return e.changeElement(array, at, rest, value)
	}
	return nil, errNoTarget
}

func (e Edit) changeMember(object map[string]any, key, rest string, value any) (err error) {
	member, exists := object[key]
	switch {
	case exists == (rest == "" && e.Op == "insert"):
		return errNoTarget
	case rest == "" && e.Op == "remove":
		delete(object, key)
	default:
		object[key], err = e.change(member, rest, value)
	}
	return err
}

func (e Edit) changeElement(array []any, at int, rest string, value any) (_ []any, err error) {
	switch {
	case rest == "" && e.Op == "insert" && at >= 0:
		return slices.Insert(array, min(at, len(array)), value), nil
	case at < 0 || at >= len(array):
		return nil, errNoTarget
	case rest == "" && e.Op == "remove":
		return slices.Delete(array, at, at+1), nil
	}
	array[at], err = e.change(array[at], rest, value)
	return array, err
}

func parseJSON(text string) (document any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber() // 1.50 must stay apart from 1.5.
	err = decoder.Decode(&document)
	return document, err
}

// respell writes a document as applyTo would. Other text stays as it is.
func respell(text string) string {
	if document, err := parseJSON(text); err == nil {
		if respelled, err := json.Marshal(document); err == nil {
			return string(respelled)
		}
	}
	return text
}
