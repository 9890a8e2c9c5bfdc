package holders

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// after words what ann holds after some statements. It ends in ? if that is not certain, and in ! with a doubt.
func after(t *testing.T, mariaDB bool, statements string) (text string) {
	catalog, err := json.Marshal(extract.Catalog{
		Server: sqltext.Dialect{MariaDB: mariaDB},
		Accounts: extract.Accounts{{User: "ann", Host: "%", Grants: [][]byte{
			[]byte("GRANT USAGE ON *.* TO `ann`@`%` IDENTIFIED BY PASSWORD '*0123'"),
			[]byte("GRANT SELECT ON `d`.* TO `ann`@`%`"),
		}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	accounts, err := Read(catalog, nil, func(n change.TableName) change.TableName {
		return change.TableName{Database: strings.ToLower(n.Database), Table: strings.ToLower(n.Table)}
	})
	if err != nil {
		t.Fatal(err)
	}
	for sql := range strings.SplitSeq(statements, "; ") {
		q := binlog.Query{Text: sql, Database: "d", Dialect: sqltext.Dialect{MariaDB: mariaDB}}
		accounts.(*ledger).read(&q, "b.1:4").take()
	}
	holders, doubts := accounts.Holders()
	for _, h := range holders {
		if h.Account == "ann@%" {
			text = fmt.Sprint(strings.Join(h.Grants, "; "), strings.Repeat("?", min(len(h.Unsettled), 1)))
		}
	}
	return text + strings.Repeat("!", len(doubts))
}

func TestAStatementIsAppliedOrElseNamed(t *testing.T) {
	for statements, want := range map[string]string{
		"FLUSH PRIVILEGES; SET PASSWORD FOR ann = '<secret>'":  "SELECT ON `d`.*",
		"grant insert on D.* to 'ann'@'%' with grant option":   "GRANT OPTION, INSERT, SELECT ON `d`.*",
		"DROP USER ann; GRANT DROP ON d.* TO ann":              "DROP ON `d`.*?",
		"GRANT DROP ON * TO ann":                               "DROP, SELECT ON `d`.*",
		"GRANT ALL ON d.* TO ann; GRANT DROP ON d.* TO ann":    "ALL PRIVILEGES ON `d`.*",
		"GRANT ALL ON d.* TO ann; REVOKE ALL ON d.* FROM ann":  "",
		"GRANT EXECUTE ON PROCEDURE d.P TO ann":                "EXECUTE ON PROCEDURE `d`.`p`; SELECT ON `d`.*",
		"GRANT DROP ON d.* TO ann@localhost":                   "SELECT ON `d`.*",
		"CREATE USER IF NOT EXISTS ann":                        "SELECT ON `d`.*",
		"DROP USER ann; CREATE USER ann":                       "",
		"RENAME USER ann TO tmp, tmp TO ann":                   "SELECT ON `d`.*",
		"GRANT ALL ON d.* TO ann; REVOKE DROP ON d.* FROM ann": "ALL PRIVILEGES ON `d`.*?",
		"REVOKE SELECT ON e.* FROM ann":                        "SELECT ON `d`.*?",
		"GRANT DROP ON t TO ann":                               "DROP ON `d`.`t`; SELECT ON `d`.*",
		"GRANT DROP ON d.* TO CURRENT_USER()":                  "SELECT ON `d`.*!",
	} {
		for _, mariaDB := range []bool{false, true} {
			if got := after(t, mariaDB, statements); got != want {
				t.Errorf("%s: got %q, want %q (MariaDB: %t)", statements, got, want, mariaDB)
			}
		}
	}
}
