package jsonb

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// ErrNoTarget means that an edit's path leads to no place where it can be made.
var ErrNoTarget = errors.New("no such place in the document")

// Op is the kind of an edit, numbered as in the log.
type Op uint8

// The kinds of edit.
const (
	Replace Op = iota
	Insert
	Remove
)

func (op Op) String() string {
	if op > Remove {
		return fmt.Sprintf("operation %d", uint8(op))
	}
	return [...]string{"replace", "insert", "remove"}[op]
}

// Edit is one step of a partial update.
type Edit struct {
	Op    Op
	Path  string
	Value []byte // a binary document; none for Remove
}

// AppendEdited appends the text that doc has after the edits.
func (s Style) AppendEdited(dst, doc []byte, edits []Edit) ([]byte, error) {
	return s.appendEdited(dst, node{value: root(doc)}, len(doc), edits)
}

func (s Style) appendEdited(dst []byte, top node, size int, edits []Edit) ([]byte, error) {
	p := printer{text: dst, style: s, unspent: size}
	for _, e := range edits {
		p.unspent += len(e.Path) + len(e.Value)
		if err := p.apply(&top, e); err != nil {
			return dst, fmt.Errorf("%s at %.100q: %w", e.Op, e.Path, err)
		}
	}
	err := p.node(&top, 0)
	return p.text, err
}

// node is a value that is taken apart only once an edit reaches into it.
type node struct {
	value
	key     []byte
	opened  bool
	members []node
	// printed is the text of a scalar of which there is no more than that.
	printed []byte
}

func (p *printer) open(n *node) error {
	if n.opened {
		return nil
	}
	c, err := n.open()
	if err != nil {
		return err
	}
	if err := p.spend(c.count * (1 + c.word)); err != nil {
		return err
	}
	n.opened, n.members = true, make([]node, c.count)
	for i := range n.members {
		m := &n.members[i]
		if m.key, m.value, err = c.member(n.tag, i); err != nil {
			return err
		}
	}
	return nil
}

// find returns where a leg points in an opened node, or where a new member would go.
func (n *node) find(l leg) (i int, found bool) {
	if l.isKey {
		// The server keeps keys in order of length, then of bytes.
		return slices.BinarySearchFunc(n.members, l.key, func(m node, key []byte) int {
			return cmp.Or(cmp.Compare(len(m.key), len(key)), bytes.Compare(m.key, key))
		})
	}
	i = l.index
	if l.fromEnd {
		i = len(n.members) - 1 - i
	}
	return min(max(i, 0), len(n.members)), i >= 0 && i < len(n.members)
}

func (p *printer) apply(n *node, e Edit) error {
	legs, err := parsePath(e.Path)
	if err != nil {
		return err
	}
	for step, l := range legs {
		isArray := n.tag.isContainer() && !n.tag.isObject()
		if !l.isKey && !isArray && l.index == 0 {
			continue // A path may treat any value as an array of one.
		}
		if !n.tag.isContainer() || l.isKey == isArray {
			return ErrNoTarget
		}
		if err := p.open(n); err != nil {
			return err
		}
		i, found := n.find(l)
		switch last := step == len(legs)-1; {
		case last && e.Op == Insert && (isArray || !found):
			n.members = slices.Insert(n.members, i, node{value: root(e.Value), key: l.key})
			return nil
		case !found:
			return ErrNoTarget
		case last && e.Op == Remove:
			n.members = slices.Delete(n.members, i, i+1)
			return nil
		}
		n = &n.members[i]
	}
	if e.Op != Replace {
		return ErrNoTarget
	}
	*n = node{value: root(e.Value), key: n.key}
	return nil
}

func (p *printer) node(n *node, depth int) error {
	if n.printed != nil {
		p.text = append(p.text, n.printed...)
		return nil
	}
	if !n.opened {
		return p.value(n.value, depth)
	}
	p.text = append(p.text, n.tag.brackets()[0])
	for i := range n.members {
		member := &n.members[i]
		if err := p.spend(len(member.key)); err != nil {
			return err
		}
		p.introduce(n.tag, i, member.key)
		if err := p.node(member, depth+1); err != nil {
			return err
		}
	}
	p.text = append(p.text, n.tag.brackets()[1])
	return nil
}
