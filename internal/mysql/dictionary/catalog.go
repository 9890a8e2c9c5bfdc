package dictionary

import (
	"slices"
	"sort"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

type existence uint8

const (
	unknown existence = iota
	absent
	present
)

// version is the state of a table's name from one moment until the next version.
type version struct {
	moment
	name      change.TableName
	existence existence
	// def is nil for a table that is absent or unresolved. reason explains the latter.
	def        *definition
	reason     string
	candidates []*engine.Table
	// inferred says that def goes back to a later reading, and may lack keys dropped since.
	inferred bool
	// origin is the version that this one was made from, by alteration or by copying
	// if either is set. It is nil where the history cannot be walked further back.
	origin     *version
	alteration *alteration
	copied     bool
	// lossy takes the place of an alteration that cannot be reverted, and so need not be kept.
	lossy bool
}

// databaseVersion is the state of a database's name from one moment until the next.
type databaseVersion struct {
	moment
	existence existence
	charset   string
	// emptied is when it last was known to hold no table. It is zero if it never was.
	emptied moment
	// alteredBy is the connection that changed its character set, if one did.
	alteredBy uint32
	// remadeBy is the connection that created it anew with another character set, if one did.
	remadeBy uint32
}

// place is a table, or with no table a database, from a moment on.
type place struct {
	moment
	name change.TableName
}

type temporaryName struct {
	thread uint32
	name   change.TableName
}

// catalog is all that is derived from the entries. Each change that an entry makes
// to it is paired with a function in undo.
type catalog struct {
	fold folding
	// trusting takes every connection to know its database's character set.
	trusting    bool
	tables      map[change.TableName][]*version
	databases   map[string][]databaseVersion
	collations  map[string][]databaseCollation
	temporaries map[temporaryName]*definition
	moves       []move
	restarted   moment
	undo        []func()

	// What follows outlives an undo.

	// proofs are what readings have shown about the past. revised is the earliest
	// moment with a proof that the versions do not reflect yet.
	proofs  map[place]proof
	revised moment
	// children holds, for a parent, every table that has ever referred to it.
	children  map[change.TableName]map[change.TableName]bool
	published interned[engine.Table]
	parsed    interned[definition]
	// columns has the lists that versions share, which are most of their memory.
	columns interned[[]engine.Column]
}

func newCatalog() *catalog {
	return &catalog{
		tables: map[change.TableName][]*version{}, databases: map[string][]databaseVersion{},
		temporaries: map[temporaryName]*definition{}, proofs: map[place]proof{},
		children: map[change.TableName]map[change.TableName]bool{}, collations: map[string][]databaseCollation{},
		published: interned[engine.Table]{}, parsed: interned[definition]{},
		columns: interned[[]engine.Column]{},
	}
}

func (c *catalog) undoTo(mark int) {
	for i := len(c.undo) - 1; i >= mark; i-- {
		c.undo[i]()
	}
	clear(c.undo[mark:])
	c.undo = c.undo[:mark]
}

// push appends to one of the lists in a map, in a way that can be undone.
func push[K comparable, V any](c *catalog, lists map[K][]V, key K, value V) {
	lists[key] = append(lists[key], value)
	c.undo = append(c.undo, func() { lists[key] = lists[key][:len(lists[key])-1] })
}

func (c *catalog) database(name string, m moment) databaseVersion {
	db := c.loggedDatabase(name, m)
	if db.charset == "" {
		db.charset = c.proofs[place{moment: db.moment, name: change.TableName{Database: name}}].charset
	}
	return db
}

// loggedDatabase is what the log alone says of one.
func (c *catalog) loggedDatabase(name string, m moment) databaseVersion {
	versions := c.databases[name]
	if i := sort.Search(len(versions), func(i int) bool { return m.before(versions[i].moment) }); i > 0 {
		return versions[i-1]
	}
	return databaseVersion{}
}

// version does not allocate.
func (c *catalog) version(name change.TableName, m moment) version {
	emptied := c.loggedDatabase(name.Database, m).emptied
	versions := c.tables[name]
	i := sort.Search(len(versions), func(i int) bool { return m.before(versions[i].moment) })
	if i > 0 && emptied.before(versions[i-1].moment) {
		return *versions[i-1]
	}
	// Nothing has happened to the table since the log began or its database was emptied.
	v := version{moment: emptied, name: name}
	if emptied != (moment{}) {
		v.existence = absent
	}
	if p := c.proofs[place{moment: emptied, name: name}]; p.def != nil {
		v.existence, v.def, v.candidates, v.inferred = present, p.def, p.candidates, true
	}
	return v
}

// lasting returns a version that may be pointed to. That is the recorded one, if it is that, and else a copy.
func (c *catalog) lasting(v version) *version {
	if versions := c.tables[v.name]; len(versions) > 0 {
		last := versions[len(versions)-1]
		if last.moment == v.moment && c.loggedDatabase(v.name.Database, now).emptied.before(last.moment) {
			return last
		}
	}
	return new(v)
}

// record makes a version the newest of its name.
func (c *catalog) record(v *version) {
	p := c.proofs[place{moment: v.moment, name: v.name}]
	var rivals []*engine.Table
	switch {
	case p.def == nil || p.indirect && v.def != nil:
	case v.def == nil || v.inferred:
		v.existence, v.def, v.inferred = present, p.def, true
	case v.def.withoutPresumption().agrees(p.def):
		v.def = v.def.withoutPresumption().completedBy(p.def)
	default: // Something was done that the log does not show, and there is no telling when.
		rivals = p.candidates
	}
	if v.def != nil {
		v.candidates = append([]*engine.Table{c.publish(v.name, v.def)}, rivals...)
	}
	push(c, c.tables, v.name, v)
}

// publish returns the one Table that stands for a definition under a name.
func (c *catalog) publish(name change.TableName, def *definition) *engine.Table {
	for _, key := range def.foreignKeys {
		if c.children[key.Parent] == nil {
			c.children[key.Parent] = map[change.TableName]bool{}
		}
		c.children[key.Parent][name] = true
	}
	columns := slices.Clip(def.columns)
	def.columns = *c.columns.intern(outlineOf(change.TableName{}, &definition{columns: columns}), &columns)
	return c.published.intern(outlineOf(name, def), def.table())
}

// setTemporary records a temporary table. Its columns are never needed for decoding,
// only for CREATE TABLE .. LIKE, so def may be nil.
func (c *catalog) setTemporary(name temporaryName, def *definition) {
	c.rememberTemporary(name)
	c.temporaries[name] = def
}

func (c *catalog) dropTemporary(name temporaryName) {
	c.rememberTemporary(name)
	delete(c.temporaries, name)
}

func (c *catalog) restart(m moment) {
	earlier := c.restarted
	c.restarted = m
	c.undo = append(c.undo, func() { c.restarted = earlier })
	for name := range c.temporaries {
		c.dropTemporary(name)
	}
}

func (c *catalog) rememberTemporary(name temporaryName) {
	def, existed := c.temporaries[name]
	c.undo = append(c.undo, func() {
		if existed {
			c.temporaries[name] = def
		} else {
			delete(c.temporaries, name)
		}
	})
}
