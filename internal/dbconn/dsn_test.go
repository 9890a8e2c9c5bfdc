package dbconn

import (
	"strings"
	"testing"
)

func TestParseDSN(t *testing.T) {
	for _, c := range []struct{ text, shown, password string }{
		{"dba:S3cr3t@tcp(db:3307)/", "dba@db:3307", "S3cr3t"},
		{"dba:S3cr3t@/x@unix(/run/mysql.sock)/shop", "dba@/run/mysql.sock", "S3cr3t@/x"},
		{"mysql://dba:S3cr3t%2F@db", "dba@db:3306", "S3cr3t/"},
		{"mysql://dba@[::1]:3307/?tls=true", "dba@[::1]:3307", ""},
	} {
		if dsn, err := ParseDSN(c.text); err != nil || dsn.String() != c.shown || dsn.config.Passwd != c.password {
			t.Errorf("%s gave %+v (%v)", c.text, dsn.config, err)
		}
	}
	for _, text := range []string{"", "dba:S3cr3t@db:3306", "dba:S3cr3t@db/", "mysql://dba:S3cr3t%@db", "mysql://dba:1#S3cr3t@db", "postgres://dba:S3cr3t@db/"} {
		if _, err := ParseDSN(text); err == nil || strings.Contains(err.Error(), "S3cr3t") {
			t.Errorf("%q gave the error %v", text, err)
		}
	}
}
