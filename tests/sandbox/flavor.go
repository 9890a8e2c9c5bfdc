// Package sandbox runs throwaway MySQL and MariaDB servers on loopback.
//
// A server writes its log to binlog.* in row format, has a server id of its own
// and a root account without a password. Its redo log is small; every other
// setting is the vendor's default. Options given to Start or Launch come last on
// the command line, so they override these.
//
// Start and Borrow tie a server to a test. Launch leaves errors and cleanup to its caller.
package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Flavor names a server product and version.
type Flavor string

// The supported flavors, spelled as in the workloads' "-- servers:" lines.
const (
	MariaDB    Flavor = "mariadb"
	MariaDB118 Flavor = "mariadb-11.8"
	MySQL57    Flavor = "mysql-5.7"
	MySQL80    Flavor = "mysql-8.0"
	MySQL84    Flavor = "mysql-8.4"
	MySQL96    Flavor = "mysql-9.6"
	// MySQLNewest is whichever release Debian sid had when it was installed: 9.7 or later.
	MySQLNewest Flavor = "mysql-newest"
)

// All lists every flavor.
func All() []Flavor {
	return []Flavor{MariaDB, MariaDB118, MySQL57, MySQL80, MySQL84, MySQL96, MySQLNewest}
}

// Upgrades pairs each flavor with the next newer one.
func Upgrades() [][2]Flavor {
	return [][2]Flavor{
		{MariaDB, MariaDB118}, {MySQL57, MySQL80}, {MySQL80, MySQL84}, {MySQL84, MySQL96}, {MySQL96, MySQLNewest},
	}
}

// Family is the oldest flavor that takes the same SQL and logs it alike, in all but what a test singles out.
func (f Flavor) Family() Flavor {
	switch f {
	case MariaDB118:
		return MariaDB
	case MySQLNewest:
		return MySQL96
	default:
		return f
	}
}

// IsMariaDB reports whether the flavor is any release of MariaDB.
func (f Flavor) IsMariaDB() bool { return f.Family() == MariaDB }

// Chosen lists the flavors to test. AFTERIMAGE_TEST_SERVERS is "all" or a comma
// list, and each flavor that it names must be installed. Without it they are
// MariaDB and, if it is installed, MySQL 8.4.
func Chosen() ([]Flavor, error) {
	var flavors []Flavor
	switch setting := os.Getenv("AFTERIMAGE_TEST_SERVERS"); setting {
	case "":
		flavors = []Flavor{MariaDB}
		if MySQL84.Installed() {
			flavors = append(flavors, MySQL84)
		}
	case "all":
		flavors = All()
	default:
		for name := range strings.SplitSeq(setting, ",") {
			flavors = append(flavors, Flavor(strings.TrimSpace(name)))
		}
	}
	for _, flavor := range flavors {
		if !slices.Contains(All(), flavor) {
			return nil, fmt.Errorf("AFTERIMAGE_TEST_SERVERS: %q is not one of %v", flavor, All())
		}
		if _, err := flavor.server(); err != nil {
			return nil, err
		}
	}
	return flavors, nil
}

// Long reports whether AFTERIMAGE_TEST_LONG=1 asks for the long form of each test.
func Long() bool { return os.Getenv("AFTERIMAGE_TEST_LONG") == "1" }

// Installed reports whether servers of this flavor can be started.
func (f Flavor) Installed() bool {
	_, err := f.server()
	return err == nil
}

// Program finds one of the vendor's programs, such as "mysql" or "mysqlbinlog".
func (f Flavor) Program(name string) (string, error) {
	candidates := []string{filepath.Join(cacheDir(), string(f), "bin", name)}
	if f == MariaDB {
		// The mysql names may belong to MySQL, and Debian keeps sbin off a user's PATH.
		if own, ok := mariadbNames[name]; ok {
			name = own
		}
		candidates = []string{name, filepath.Join("/usr/sbin", name)}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s of %s is not installed; run scripts/install %s", name, f, f)
}

var mariadbNames = map[string]string{
	"mysql":       "mariadb",
	"mysqld":      "mariadbd",
	"mysqlbinlog": "mariadb-binlog",
	"mysqldump":   "mariadb-dump",
}

// saysSource reports whether the word MASTER is gone from the flavor's SQL.
func (f Flavor) saysSource() bool { return f == MySQL84 || f.Family() == MySQL96 }

func (f Flavor) server() (string, error) { return f.Program("mysqld") }

// cacheDir holds the MySQL installations, where scripts/install puts them, and the templates.
func cacheDir() string {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	return filepath.Join(cache, "dbservers")
}

// commonOptions are needed both to create a data folder and to serve from it.
func (f Flavor) commonOptions(server, dataDir, tmpDir string) []string {
	// A starting server deletes the temporary tables that it finds, even another's.
	options := []string{"--no-defaults", "--datadir=" + dataDir, "--tmpdir=" + tmpDir}
	if os.Geteuid() == 0 {
		options = append(options, "--user=root")
	}
	switch f.Family() {
	case MariaDB:
		return append(options, "--innodb-log-file-size=16M")
	case MySQL57:
		messages := filepath.Join(filepath.Dir(server), "..", "share", "mysql")
		plugins := filepath.Join(filepath.Dir(server), "..", "lib", "plugin")
		return append(options, "--innodb-log-file-size=16M", "--lc-messages-dir="+messages, "--plugin-dir="+plugins)
	default:
		return append(options, "--innodb-redo-log-capacity=32M", "--loose-mysqlx=OFF")
	}
}
