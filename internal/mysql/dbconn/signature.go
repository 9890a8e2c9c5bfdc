package dbconn

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
)

const signatureStart = " /* afterimage "

// Signer marks those of the product's statements that would raise an alarm if they were anybody else's. The mark
// holds for one text on one connection. Anyone can make the zero Signer's.
type Signer string

// Sign returns the statement with its mark.
func (s Signer) Sign(connection uint64, statement string) string {
	sum := hmac.New(sha256.New, []byte(s))
	sum.Write(fmt.Append(nil, connection, " ", statement))
	return fmt.Sprintf("%s%s%x */", statement, signatureStart, sum.Sum(nil)[:8])
}

// HasSigned reports whether a text is all that Sign has returned for a connection.
func (s Signer) HasSigned(connection uint64, text []byte) bool {
	if !bytes.HasSuffix(text, []byte(" */")) {
		return false
	}
	statement, _, marked := bytes.Cut(text, []byte(signatureStart))
	return marked && hmac.Equal(text, []byte(s.Sign(connection, string(statement))))
}

// SignedBy returns a DSN whose connections sign with s.
func (d DSN) SignedBy(s Signer) DSN {
	d.signer = s
	return d
}

// Quiet returns a DSN whose connections keep their statements out of MySQL's general log, if the account may.
func (d DSN) Quiet() DSN {
	d.quiet = true
	return d
}

func (d DSN) adopt(ctx context.Context, c *Conn) error {
	c.signer = d.signer
	if !d.quiet || c.Dialect.MariaDB {
		return nil
	}
	if err := c.ExecSigned(ctx, "SET sql_log_off = ON"); !Denied(err) {
		return err
	}
	return nil
}

// ExecSigned runs a statement that a reader of the connection log is to know as the product's own.
func (c *Conn) ExecSigned(ctx context.Context, statement string) error {
	return c.Exec(ctx, c.signer.Sign(c.ID, statement))
}

// StopLogging keeps what the connection writes out of the binary log.
func (c *Conn) StopLogging(ctx context.Context) error {
	return c.ExecSigned(ctx, "SET sql_log_bin = OFF")
}
