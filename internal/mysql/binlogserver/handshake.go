package binlogserver

import (
	"bytes"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"hash"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// go-mysql's server package would need each password in the clear, and one plugin for each user. MySQL 9 speaks only
// caching_sha2_password, and a MariaDB replica only mysql_native_password, so here the client chooses.

const (
	capabilities = mysql.CLIENT_LONG_PASSWORD | mysql.CLIENT_LONG_FLAG | mysql.CLIENT_CONNECT_WITH_DB |
		mysql.CLIENT_PROTOCOL_41 | mysql.CLIENT_SSL | mysql.CLIENT_TRANSACTIONS | mysql.CLIENT_SECURE_CONNECTION |
		mysql.CLIENT_PLUGIN_AUTH
	// collation is utf8mb4_general_ci, which every client knows.
	collation    = 45
	saltSize     = 20
	largestLogin = 16 << 10
)

var errPlain = failf(3159, "the mirror serves its archive only over TLS; "+
	"set SOURCE_SSL = 1 (or MASTER_SSL = 1) on a replica, or pass --ssl-mode=REQUIRED (or --ssl) to a client")

// login is what a client has sent to prove who it is.
type login struct {
	user, plugin string
	salt, proof  []byte
}

// greet takes a client as far as its proof, and moves the connection to TLS on the way.
func greet(p *packets, version string, id uint32, certificate *tls.Certificate) (l login, err error) {
	l.salt = []byte(rand.Text()[:saltSize])
	offered := mysql.AUTH_NATIVE_PASSWORD
	if number, mariaDB := binlog.ParseVersion(version); !mariaDB && number >= 80000 {
		offered = mysql.AUTH_CACHING_SHA2_PASSWORD
	}
	if err := p.write(greeting(version, id, l.salt, offered)); err != nil {
		return l, err
	}
	answer, err := p.read(largestLogin)
	if err != nil {
		return l, err
	}
	if c := (binlog.Cursor{Rest: answer}); uint32(c.Uint(4))&mysql.CLIENT_SSL == 0 {
		return l, errPlain
	}
	secure := tls.Server(p.conn, tlsSettings(certificate))
	if err := secure.Handshake(); err != nil {
		return l, fmt.Errorf("agree on TLS: %w", err)
	}
	*p = *newPackets(secure)
	if answer, err = p.read(largestLogin); err != nil {
		return l, err
	}
	if err := l.parse(answer); err != nil || l.plugin == offered {
		return l, err
	}
	if l.plugin != mysql.AUTH_CACHING_SHA2_PASSWORD {
		l.plugin = mysql.AUTH_NATIVE_PASSWORD
	}
	if err := p.write(fmt.Appendf([]byte{mysql.EOF_HEADER}, "%s\x00%s\x00", l.plugin, l.salt)); err != nil {
		return l, err
	}
	l.proof, err = p.read(largestLogin)
	return l, err
}

func greeting(version string, id uint32, salt []byte, plugin string) []byte {
	order := binary.LittleEndian
	out := order.AppendUint32(fmt.Appendf([]byte{10}, "%s\x00", version), id)
	out = order.AppendUint16(fmt.Appendf(out, "%s\x00", salt[:8]), uint16(capabilities&0xffff))
	out = order.AppendUint16(append(out, collation), mysql.SERVER_STATUS_AUTOCOMMIT)
	out = append(order.AppendUint16(out, uint16(capabilities>>16)), saltSize+1)
	return fmt.Appendf(append(out, make([]byte, 10)...), "%s\x00%s\x00", salt[8:], plugin)
}

func (l *login) parse(answer []byte) error {
	c := binlog.Cursor{Rest: answer}
	text := func() string {
		before, after, _ := bytes.Cut(c.Rest, []byte{0})
		c.Rest = after
		return string(before)
	}
	flags := uint32(c.Uint(4))
	c.Take(4 + 1 + 23) // The largest packet, a collation, and filler.
	l.user = text()
	l.proof = c.Take(c.Int(1))
	if flags&mysql.CLIENT_CONNECT_WITH_DB != 0 {
		text()
	}
	l.plugin = text()
	if c.Err != nil || flags&mysql.CLIENT_PROTOCOL_41 == 0 {
		return mysql.NewDefaultError(mysql.ER_HANDSHAKE_ERROR)
	}
	return nil
}

// proves reports whether the client has the password that a token stands for.
func (l login) proves(token access.Token) bool {
	if l.plugin == mysql.AUTH_CACHING_SHA2_PASSWORD {
		return unmasks(sha256.New(), l.proof, slices.Concat(token.Hash, l.salt), token.Hash)
	}
	return unmasks(sha1.New(), l.proof, slices.Concat(l.salt, token.SHA1), token.SHA1)
}

// unmasks checks a proof that is the password's hash, masked with the hash of a seed.
func unmasks(h hash.Hash, proof, seed, stored []byte) bool {
	if len(proof) != h.Size() {
		return false
	}
	h.Write(seed)
	hashed := h.Sum(nil)
	subtle.XORBytes(hashed, hashed, proof)
	h.Reset()
	h.Write(hashed)
	return subtle.ConstantTimeCompare(h.Sum(nil), stored) == 1
}

// welcome tells the client that it is in.
func (l login) welcome(p *packets, token access.Token, certificate *tls.Certificate) error {
	if l.plugin == mysql.AUTH_CACHING_SHA2_PASSWORD {
		if err := p.write([]byte{mysql.MORE_DATE_HEADER, mysql.CACHE_SHA2_FAST_AUTH}); err != nil {
			return err
		}
		return p.writeOK("")
	}
	// From 11.4 on, MariaDB trusts a self-signed certificate if the server ties it to the password in this way.
	fingerprint := sha256.Sum256(certificate.Certificate[0])
	return p.writeOK(fmt.Sprintf("\x01%X", sha256.Sum256(slices.Concat(token.SHA1, l.salt, fingerprint[:]))))
}

// tlsSettings allow TLS 1.1 only to a client that has nothing newer, as MySQL before 5.7.28 with its yaSSL.
func tlsSettings(certificate *tls.Certificate) *tls.Config {
	settings := &tls.Config{Certificates: []tls.Certificate{*certificate}, SessionTicketsDisabled: true}
	old := settings.Clone()
	old.MinVersion = tls.VersionTLS11
	old.CipherSuites = []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA, tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA,
		tls.TLS_RSA_WITH_AES_256_CBC_SHA, tls.TLS_RSA_WITH_AES_128_CBC_SHA}
	settings.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.ContainsFunc(hello.SupportedVersions, func(v uint16) bool { return v >= tls.VersionTLS12 }) {
			return settings, nil
		}
		return old, nil
	}
	return settings
}
