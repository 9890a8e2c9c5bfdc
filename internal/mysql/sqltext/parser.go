package sqltext

import (
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Parser is a cursor over the tokens of a statement, without its comments. It is
// a value: to look ahead, advance a copy.
type Parser struct {
	// Token is the next one to be consumed.
	Token
	scanner scanner
	// consumed is the offset just past the last token that was.
	consumed int
}

// NewParser returns a cursor at the first word of the statement proper, which is
// after MariaDB's SET STATEMENT .. FOR.
func NewParser(text string, d Dialect) Parser {
	p := Parser{scanner: newScanner(text, d)}
	p.Next()
	for p.Accept("SET", "STATEMENT") {
		p.SkipTo("FOR")
		p.Next()
	}
	return p
}

// Dialect returns the dialect of the text.
func (p *Parser) Dialect() Dialect { return p.scanner.dialect }

// Next consumes one token.
func (p *Parser) Next() {
	p.consumed = p.end()
	for p.Token = p.scanner.next(); p.Kind == comment; {
		p.Token = p.scanner.next()
	}
}

// Done reports whether the statement has ended.
func (p *Parser) Done() bool { return p.Kind == End || p.Is(";") }

// Peek returns the token after the next.
func (p *Parser) Peek() Token {
	ahead := *p
	ahead.Next()
	return ahead.Token
}

// Accept consumes the given run of symbols and upper-case keywords, or nothing.
func (p *Parser) Accept(words ...string) bool {
	if !p.Is(words[0]) {
		return false
	}
	ahead := *p
	for _, word := range words {
		if !ahead.Is(word) {
			return false
		}
		ahead.Next()
	}
	*p = ahead
	return true
}

// AcceptAny consumes one token if it is among the given ones.
func (p *Parser) AcceptAny(words ...string) bool {
	if !p.IsAny(words...) {
		return false
	}
	p.Next()
	return true
}

// Skip consumes one token, or all from an opening parenthesis to its partner.
func (p *Parser) Skip() {
	for depth := 0; p.Kind != End; {
		if p.Is("(") {
			depth++
		} else if p.Is(")") {
			depth--
		}
		p.Next()
		if depth <= 0 {
			return
		}
	}
}

// SkipTo stops before the first of the given tokens that is outside parentheses,
// and reports whether there is one.
func (p *Parser) SkipTo(words ...string) bool {
	for !p.Done() && !p.IsAny(words...) {
		p.Skip()
	}
	return !p.Done()
}

// Name consumes a name and returns it in UTF-8.
func (p *Parser) Name() (string, bool) {
	if !p.isName() || p.open {
		return "", false
	}
	return p.take(), true
}

// Value consumes a name or a string, which servers accept alike for character
// sets, engines and accounts, and returns it in UTF-8.
func (p *Parser) Value() (string, bool) {
	if p.Kind == String && !p.open {
		return p.take(), true
	}
	return p.Name()
}

// take copies, so that a name that is kept does not keep its statement in memory.
func (p *Parser) take() string {
	value := p.Dialect().toUTF8(p.unquote(p.Dialect()))
	p.Next()
	return strings.Clone(value)
}

// TableName consumes a name that may be qualified by a database.
func (p *Parser) TableName(defaultDatabase string) (change.TableName, bool) {
	p.Accept(".")
	first, ok := p.Name()
	if !ok || !p.Accept(".") {
		return change.TableName{Database: defaultDatabase, Table: first}, ok
	}
	if p.Accept("*") { // DELETE t.* FROM t
		return change.TableName{Database: defaultDatabase, Table: first}, true
	}
	second, ok := p.Name()
	return change.TableName{Database: first, Table: second}, ok
}

// SkipWait consumes MariaDB's WAIT n or NOWAIT.
func (p *Parser) SkipWait() {
	if p.Is("WAIT") && p.Peek().Kind == Number {
		p.Next()
		p.Next()
	}
	p.Accept("NOWAIT")
}

// Since returns the tokens that have been consumed since an earlier copy of the cursor, without comments.
// What executable comments hold stays, or goes, as the dialect has it.
func (p *Parser) Since(earlier Parser) string {
	var text strings.Builder
	for ; earlier.Kind != End && earlier.Start < p.Start; earlier.Next() {
		if text.Len() > 0 {
			text.WriteString(earlier.Gap())
		}
		text.WriteString(earlier.Text)
	}
	return text.String()
}

// Gap returns the white space before the next token, or one space if there is a comment there.
func (p *Parser) Gap() string {
	if gap := p.scanner.text[p.consumed:p.Start]; strings.TrimSpace(gap) == "" {
		return gap
	}
	return " "
}
