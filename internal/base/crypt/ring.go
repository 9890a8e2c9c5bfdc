package crypt

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"filippo.io/age"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

var ringFormat = disk.NewFormat("keyring", 1)

const (
	masterIDSize = 8
	secretSize   = 32
	saltSize     = 24
)

// master is a random id, and then a secret.
type master [masterIDSize + secretSize]byte

// label names the key of one file or message: the id of a master key, and then a random salt.
type label [masterIDSize + saltSize]byte

// Ring has a data folder's master keys. The last is for what is new. It never changes.
type Ring struct{ masters []master }

// NewRing returns one with a new master key.
func NewRing() *Ring { return (&Ring{}).withNewMaster() }

// RingOf returns the ring that follows from a random secret, such as a token's.
func RingOf(secret []byte) (*Ring, error) {
	derived, err := hkdf.Key(sha256.New, secret, nil, "afterimage ring", len(master{}))
	if err != nil {
		return nil, err
	}
	return &Ring{[]master{master(derived)}}, nil
}

// Temporary returns the ring of this process's temporary files, which lives only in its memory.
var Temporary = sync.OnceValue(NewRing)

func (r *Ring) withNewMaster() *Ring {
	var made master
	rand.Read(made[:])
	return &Ring{append(slices.Clone(r.masters), made)}
}

func (r *Ring) newLabel() (l label) {
	copy(l[:masterIDSize], r.masters[len(r.masters)-1][:])
	rand.Read(l[masterIDSize:])
	return l
}

// ErrNoMaster means that a file is encrypted under another ring.
// It is a lack of permission, and no damage, so that no store is given up over it.
var ErrNoMaster = fmt.Errorf("%w: it is encrypted with a key that the data folder's %s does not have; restore the "+
	"%[2]s from the same backup as this file, or from a later one of the same mirror or node",
	fs.ErrPermission, RingFile)

func (r *Ring) derive(l label, purpose string) (cipher.AEAD, error) {
	i := slices.IndexFunc(r.masters, func(m master) bool { return bytes.Equal(m[:masterIDSize], l[:masterIDSize]) })
	if i < 0 {
		return nil, ErrNoMaster
	}
	key, err := hkdf.Key(sha256.New, r.masters[i][masterIDSize:], l[masterIDSize:], "afterimage "+purpose, secretSize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

// Encrypt is for a message that is kept in no file of its own. Decrypt needs the same context, which is not stored.
func (r *Ring) Encrypt(message, context []byte) ([]byte, error) {
	l := r.newLabel()
	aead, err := r.derive(l, "message")
	if err != nil {
		return nil, err
	}
	// The key is for this message alone, so the nonce can be fixed.
	sealed := append(make([]byte, 0, len(l)+len(message)+tagSize), l[:]...)
	return aead.Seal(sealed, zeroPage[:nonceSize], message, context), nil
}

// Decrypt undoes Encrypt.
func (r *Ring) Decrypt(sealed, context []byte) ([]byte, error) {
	var l label
	sealed = sealed[copy(l[:], sealed):]
	aead, err := r.derive(l, "message")
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, zeroPage[:nonceSize], sealed, context)
}

// wrap returns a ring's file: the format's line, a line with the key's public half, and the masters as age has
// encrypted them to that.
func (r *Ring) wrap(key *Key) ([]byte, error) {
	out := bytes.NewBuffer(fmt.Appendln(ringFormat.Header(), key.Public()))
	inner, err := age.Encrypt(out, key.identity.Recipient())
	if err != nil {
		return nil, err
	}
	for _, m := range r.masters {
		if _, err := inner.Write(m[:]); err != nil {
			return nil, err
		}
	}
	err = inner.Close()
	return out.Bytes(), err
}

// wrapped is a ring as its file has it.
type wrapped struct {
	path string
	// public is that of the key which opens it.
	public string
	body   []byte
}

func parseRing(path string, content []byte) (*wrapped, error) {
	content, err := ringFormat.Strip(path, content)
	if err != nil {
		return nil, err
	}
	public, body, _ := bytes.Cut(content, []byte("\n"))
	w := &wrapped{path, string(public), body}
	if _, err := age.ParseX25519Recipient(w.public); err != nil { // It has a checksum.
		return nil, w.damaged()
	}
	return w, nil
}

func (w *wrapped) damaged() error {
	return fmt.Errorf("%s is damaged, and nothing in the data folder can be read without it; %s", w.path, ringRemedy)
}

const ringRemedy = "restore it from a backup of this folder, or, on a cluster's node, empty the folder and join again"

var errOtherKey = errors.New("it is another key")

func (w *wrapped) open(key *Key) (*Ring, error) {
	if key.Public() != w.public {
		return nil, errOtherKey
	}
	inner, err := age.Decrypt(bytes.NewReader(w.body), key.identity)
	var all []byte
	if err == nil {
		all, err = io.ReadAll(inner)
	}
	if err != nil || len(all) == 0 || len(all)%len(master{}) != 0 {
		return nil, w.damaged()
	}
	ring := &Ring{}
	for one := range slices.Chunk(all, len(master{})) {
		ring.masters = append(ring.masters, master(one))
	}
	return ring, nil
}
