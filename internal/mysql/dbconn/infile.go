package dbconn

import (
	"crypto/rand"
	"io"

	"github.com/go-sql-driver/mysql"
)

// OfferFile returns the words with which LOAD DATA reads some bytes from this program, until withdraw is called.
func OfferFile(content io.ReaderAt, size int64) (clause string, withdraw func()) {
	name := rand.Text()
	mysql.RegisterReaderHandler(name, func() io.Reader { return io.NewSectionReader(content, 0, size) })
	return "LOCAL INFILE 'Reader::" + name + "'", func() { mysql.DeregisterReaderHandler(name) }
}
