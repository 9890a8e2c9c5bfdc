package charset

import (
	_ "embed" // for collations.txt
	"fmt"
	"strconv"
	"strings"
	"sync"
)

//go:embed collations.txt
var collationList string

// collation is a line of collations.txt. The two families agree on every id that both use.
type collation struct {
	name               string
	inMySQL, inMariaDB bool
}

var collations = sync.OnceValue(func() map[uint16]collation {
	all := map[uint16]collation{
		// Added by MariaDB 11.5, which is newer than the servers that the list is read from.
		579: {name: "utf8mb3_general1400_as_ci", inMariaDB: true},
		611: {name: "utf8mb4_general1400_as_ci", inMariaDB: true},
	}
	for line := range strings.Lines(collationList) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		fields := strings.Fields(line)
		id, err := strconv.ParseUint(fields[0], 10, 16)
		if err != nil {
			panic(fmt.Sprintf("collations.txt: %v", err))
		}
		all[uint16(id)] = collation{fields[1], fields[2] != "mariadb", fields[2] != "mysql"}
	}
	return all
})

// MariaDB gives each of these sets 256 ids for its UCA 14.0.0 collations.
const firstUCA1400 = 2048

var uca1400Sets = [...]string{"utf8mb3", "utf8mb4", "ucs2", "utf16", "utf32"}

// ByCollation returns the character set of a collation id of MySQL or MariaDB.
// The set that older servers call utf8 is spelled utf8mb3.
func ByCollation(id uint16) (name string, ok bool) {
	if block := int(id-firstUCA1400) / 256; id >= firstUCA1400 && block < len(uca1400Sets) {
		return uca1400Sets[block], true
	}
	c, ok := collations()[id]
	name, _, _ = strings.Cut(c.name, "_")
	return name, ok
}

// CollationName returns the name of a collation id, if that family of servers has
// it. It does not know the names of MariaDB's uca1400 collations.
func CollationName(id uint16, mariaDB bool) (string, bool) {
	c := collations()[id]
	if (mariaDB && c.inMariaDB) || (!mariaDB && c.inMySQL) {
		return c.name, true
	}
	return "", false
}
