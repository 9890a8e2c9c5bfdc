package wire

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"math/big"
	"time"

	"filippo.io/keygen"
)

// ReplicationCertificate returns the self-signed one that a mirror shows to replicas. It is RSA, which every client
// speaks. It follows from the authority's key, so it is the same on each node and after each start, and takes a
// moment to make.
func (a *Authority) ReplicationCertificate() (*tls.Certificate, error) {
	secret, err := hkdf.Key(sha256.New, a.key.Seed(), nil, "afterimage replication", sha256.Size)
	if err != nil {
		return nil, err
	}
	key, err := keygen.RSA(2048, secret)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "afterimage replication"},
		// Old clients cannot read a year after 2049.
		NotBefore: a.certificate.NotBefore, NotAfter: time.Date(2049, time.December, 31, 0, 0, 0, 0, time.UTC),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}, err
}
