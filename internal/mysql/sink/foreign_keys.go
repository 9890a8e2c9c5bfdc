package sink

import (
	"cmp"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
)

// relations has the tables at either end of a foreign key, by their folded names.
type relations map[change.TableName]*relative

type relative struct {
	// family is all tables that a chain of foreign keys joins it to, and itself.
	family *family
	parent bool
	// deletesCascade and updatesCascade say what its changes do to children. The second names those.
	deletesCascade bool
	updatesCascade []change.TableName
}

type family struct{ tables []change.TableName }

func newRelations(keys []rowsql.ForeignKey) relations {
	r := relations{}
	for _, key := range keys {
		child, parent := r.add(folded(key.Child)), r.add(folded(key.Parent))
		parent.parent, parent.deletesCascade = true, parent.deletesCascade || key.DeletesCascade
		if key.UpdatesCascade {
			parent.updatesCascade = append(parent.updatesCascade, key.Child)
		}
		r.join(child.family, parent.family)
	}
	return r
}

func (r relations) add(name change.TableName) *relative {
	r[name] = cmp.Or(r[name], &relative{family: &family{tables: []change.TableName{name}}})
	return r[name]
}

func (r relations) join(small, large *family) {
	if len(small.tables) > len(large.tables) {
		small, large = large, small
	}
	if small == large {
		return
	}
	for _, name := range small.tables {
		r[name].family = large
	}
	large.tables = append(large.tables, small.tables...)
}
