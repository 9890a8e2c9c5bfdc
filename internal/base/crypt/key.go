package crypt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/userfile"
)

// Key is a data key. Its file is an identity file of age, as age-keygen writes one.
type Key struct {
	path     string
	identity *age.X25519Identity
}

// ReadKey reads a key's file. The error is fs.ErrNotExist if there is none, and never has a part of the file.
func ReadKey(path string) (*Key, error) {
	text, err := userfile.ReadText(path, userfile.Secret)
	if err != nil {
		return nil, fmt.Errorf("read the data key: %w", err)
	}
	var lines []string
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		lines = append(lines, strings.Fields(line)...)
	}
	if len(lines) == 1 {
		if identity, err := age.ParseX25519Identity(strings.ToUpper(lines[0])); err == nil {
			return &Key{path, identity}, nil
		}
	}
	return nil, fmt.Errorf("%s is not a data key, which is one line that begins with AGE-SECRET-KEY-1, "+
		"and comments after #; check that it is the file that you meant, or restore it from your copy", path)
}

// MakeKey writes a new key, durably and never over another. If the file is there by then, it returns that one.
func MakeKey(path string) (*Key, error) {
	identity, err := age.GenerateX25519Identity()
	if err == nil {
		err = writeNew(path, fmt.Sprintf("# An afterimage data key. Keep a copy: without it, the data is lost.\n"+
			"# public key: %s\n%s\n", identity.Recipient(), identity))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("make the data key %s: %w; name a file in a folder that this user may write, "+
			"or make it with age-keygen", path, err)
	}
	return ReadKey(path)
}

func writeNew(path, text string) error {
	folder := filepath.Dir(path)
	if err := disk.MakeFolder(vfs.Default, folder); err != nil {
		return err
	}
	draft, err := os.CreateTemp(folder, ".data-key-")
	if err != nil {
		return err
	}
	_, err = draft.WriteString(text)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Link(draft.Name(), path)
	}
	return errors.Join(err, os.Remove(draft.Name()), disk.SyncFolder(vfs.Default, folder))
}

// Identity returns the key as age takes it.
func (k *Key) Identity() *age.X25519Identity { return k.identity }

// Public returns the public half, which names the key and is no secret.
func (k *Key) Public() string { return k.identity.Recipient().String() }
