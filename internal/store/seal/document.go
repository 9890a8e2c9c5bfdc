package seal

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/note"
)

// DocumentOrigin is the first line of a document's signature. A seal has another, and that line is signed, so neither
// passes for the other.
const DocumentOrigin = "afterimage evidence 1\n"

func documentText(digest [sha256.Size]byte, key string) string {
	return fmt.Sprintf("%s%x\n%s\n", DocumentOrigin, digest, key)
}

// SignDocument returns a signed note with a digest and the public key. Its length is the same for every digest.
func (s *Sealer) SignDocument(digest [sha256.Size]byte) (string, error) {
	signed, err := note.Sign(&note.Note{Text: documentText(digest, s.key.public)}, s.key.signer)
	return string(signed), err
}

// CheckDocument returns the key with which SignDocument has signed a digest. It takes no other spelling of the note.
func CheckDocument(signed string, digest [sha256.Size]byte) (key string, err error) {
	altered := errors.New("its signature has been altered")
	lines := strings.Split(signed, "\n")
	if len(lines) < 3 {
		return "", altered
	}
	key = lines[2]
	opened, err := open(signed, key)
	if err != nil {
		return "", altered
	}
	// A note may bear further signatures, and base64 has bits to spare.
	signature := opened.Sigs[0]
	if _, err := base64.StdEncoding.Strict().DecodeString(signature.Base64); err != nil ||
		signed != opened.Text+"\n— "+signature.Name+" "+signature.Base64+"\n" {
		return "", altered
	}
	if opened.Text != documentText(digest, key) {
		return "", errors.New("its content is not what was signed")
	}
	return key, nil
}

func open(signed, key string) (*note.Note, error) {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return nil, err
	}
	return note.Open([]byte(signed), note.VerifierList(verifier))
}

// SignedBy reports whether a seal was made with a key.
func (k *Kept) SignedBy(key string) bool {
	_, err := open(k.text, key)
	return err == nil
}

// Contradicts reports whether two seals have the same number, and are not of the same history.
func (k *Kept) Contradicts(other *Kept) bool { return k.rounds == other.rounds && k.text != other.text }

// Equal reports whether two are the same seal.
func (k *Kept) Equal(other *Kept) bool { return k.text == other.text }

func (k *Kept) String() string { return fmt.Sprintf("number %d, of %s", k.rounds, k.time) }
