package sqltext

// AccountName names a user or a role.
type AccountName struct{ User, Host string }

// acceptInvoker consumes a word that stands for whoever runs the statement.
func (p *Parser) acceptInvoker() bool {
	if p.AcceptAny("CURRENT_USER", "CURRENT_ROLE") {
		p.Accept("(", ")")
		return true
	}
	return p.Accept("USER", "(", ")")
}

// account consumes an account. It reports false if the text does not name it.
func (p *Parser) account() (AccountName, bool) {
	name, _, ok := p.Account()
	return name, ok
}

// Account consumes one. A bare one has been given without a host, and is at %.
func (p *Parser) Account() (name AccountName, bare, ok bool) {
	if p.acceptInvoker() {
		return AccountName{}, false, false
	}
	user, ok := p.Value()
	name = AccountName{User: user, Host: "%"}
	switch {
	case !ok:
	case p.Kind == AtName:
		name.Host = p.take()[1:]
	case p.Accept("@"):
		name.Host, _ = p.Value()
	default:
		bare = true
	}
	return name, bare, ok
}

// Locks reports whether an account is locked after CREATE USER or ALTER USER.
func Locks(text string, d Dialect, locked bool) bool {
	for p := NewParser(text, d); p.SkipTo("ACCOUNT"); {
		p.Next()
		locked = p.Is("LOCK") || locked && !p.Is("UNLOCK")
	}
	return locked
}

func (s *summarizer) accountStatement() {
	p := &s.p
	switch {
	case p.Is("FLUSH"):
	case p.AcceptAny("GRANT", "REVOKE"):
		if p.SkipTo("ON", "TO", "FROM") && p.Accept("ON") {
			s.privilegeLevel()
		}
		s.accountsAfter("TO", "FROM")
	case p.Accept("SET", "PASSWORD"):
		if p.Is("FOR") {
			s.accountsAfter("FOR")
		}
	case p.Accept("SET"):
		s.accountsAfter("TO", "FOR")
	default:
		s.sum.Object = p.Head().Object
		if s.sum.Verb == "RENAME" {
			s.renameAccounts()
		} else {
			s.accountList()
		}
	}
}

// privilegeLevel lists the table that a grant is on, if it is on one.
func (s *summarizer) privilegeLevel() {
	ahead := s.p
	ahead.Accept("TABLE")
	if ahead.Peek().Is(".") {
		if star := ahead; star.isName() {
			star.Next()
			if star.Accept(".", "*") {
				return
			}
		}
	}
	if name, ok := ahead.TableName(s.defaultDatabase); ok && ahead.IsAny("TO", "FROM") {
		s.add(name)
	}
}

func (s *summarizer) accountsAfter(words ...string) {
	if s.p.SkipTo(words...) {
		s.p.Next()
		s.accountList()
	}
}

func (s *summarizer) accountList() {
	p := &s.p
	for more := true; more; more = p.Accept(",") {
		if name, ok := p.account(); ok {
			s.sum.Accounts = append(s.sum.Accounts, name)
		}
		// After DEFAULT ROLE and WITH ROLE, commas part roles that are not acted on.
		p.SkipTo(",", "ROLE")
	}
}

func (s *summarizer) renameAccounts() {
	var moves []move
	for more := true; more; more = s.p.Accept(",") {
		var sides [2]string
		for i := range sides {
			name, ok := s.p.account()
			if ok {
				s.sum.Accounts = append(s.sum.Accounts, name)
			}
			sides[i] = name.User + "\x00" + name.Host
			s.p.Accept("TO")
		}
		moves = append(moves, move{from: sides[0], to: sides[1]})
	}
	s.sum.Permutes = repeatable(moves)
}
