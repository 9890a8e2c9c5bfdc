package crypt

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// RingFile is the name of the ring in a data folder. A folder is encrypted if it has one.
const RingFile = "keyring"

// Folder is a data folder, whose lock the caller holds.
type Folder struct {
	// Files is the disk as it is.
	Files vfs.FS
	Path  string
	// Encrypts reports whether a path, relative to the folder, is one of the files to encrypt, or may have some in it.
	Encrypts func(name string) bool
	Log      *slog.Logger
}

// Keys are the files of keys that a user has named.
type Keys struct {
	// Path is that of the data key, and Old that of one which it replaces. Either may be empty.
	Path, Old string
	// Elsewhere, if not empty, says where to get a data key that is missing. Otherwise one is made.
	Elsewhere string
}

func (f Folder) ringPath() string { return f.Files.PathJoin(f.Path, RingFile) }

// Unlock returns the data key and the folder's ring, or nil for a plain folder and no key. It makes a plain folder's
// ring, or passes a ring on to a new key. Convert must follow. A refusal changes nothing.
func (f Folder) Unlock(keys Keys) (*Key, *Ring, error) {
	if keys.Path == "" && keys.Old != "" {
		return nil, nil, errors.New("--old-data-key needs --data-key, with the file of the new key")
	}
	if keys.Path != "" && lieWithin(keys.Path, f.Path) {
		return nil, nil, fmt.Errorf("the data key %s is in the data folder, so each copy of the data would come "+
			"with its key; name a file elsewhere, and move the key there if you have one", keys.Path)
	}
	stored, err := f.readRing()
	switch {
	case err != nil || stored == nil && keys.Path == "":
		return nil, nil, err
	case stored == nil:
		return f.begin(keys)
	}
	key, ring, err := f.open(stored, "--data-key", keys.Path)
	if keys.Old != "" && (errors.Is(err, errOtherKey) || errors.Is(err, fs.ErrNotExist)) {
		return f.replaceKey(stored, keys)
	}
	return key, ring, err
}

// ToRead returns the file system with which to read the folder of a stopped mirror. A plain one needs no key.
func ToRead(folder, keyPath string) (vfs.FS, error) {
	f := Folder{Files: vfs.Default, Path: folder, Encrypts: func(string) bool { return true }}
	stored, err := f.readRing()
	if stored == nil {
		return f.Files, err
	}
	_, ring, err := f.open(stored, "--data-key", keyPath)
	if err != nil {
		return nil, err
	}
	if f.converting() {
		return nil, fmt.Errorf("%s is only partly encrypted; start the mirror with its --data-key to finish that",
			folder)
	}
	return ring.Files(f.Files, nil), nil
}

// readRing returns nil for a plain folder.
func (f Folder) readRing() (*wrapped, error) {
	content, err := disk.ReadFile(f.Files, f.ringPath())
	if err == nil {
		return parseRing(f.ringPath(), content)
	}
	names, unlisted := f.Files.List(f.Path)
	if unlisted != nil {
		return nil, nil //nolint:nilerr // Whoever opens the folder says what is wrong with it.
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// The journals at the top tell, so that a start need not look at every file.
	for _, name := range names {
		if !f.Encrypts(name) {
			continue
		}
		path := f.Files.PathJoin(f.Path, name)
		if is, _ := isEncrypted(f.Files, path); is { // A folder cannot be read.
			return nil, f.lostRing(path)
		}
	}
	return nil, nil
}

func (f Folder) lostRing(encrypted string) error {
	return fmt.Errorf("%s is missing, and %s is encrypted, so it cannot be read without that; %s", f.ringPath(),
		encrypted, ringRemedy)
}

func (f Folder) open(stored *wrapped, flag, keyPath string) (*Key, *Ring, error) {
	remedy := fmt.Sprintf("give %s the file of the key whose public key is %s", flag, stored.public)
	if keyPath == "" {
		return nil, nil, fmt.Errorf("the data folder %s is encrypted; %s", f.Path, remedy)
	}
	key, err := ReadKey(keyPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%w; the data folder %s is encrypted, so a new key would not do: %s", err, f.Path,
			remedy)
	}
	if err != nil {
		return nil, nil, err
	}
	ring, err := stored.open(key)
	if errors.Is(err, errOtherKey) {
		err = fmt.Errorf("%s does not open the data folder %s: %w; %s", keyPath, f.Path, err, remedy)
	}
	return key, ring, err
}

func (f Folder) readOrMakeKey(keys Keys) (*Key, error) {
	key, err := ReadKey(keys.Path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if keys.Elsewhere != "" {
		return nil, fmt.Errorf("%w; %s", err, keys.Elsewhere)
	}
	if key, err = MakeKey(keys.Path); err == nil {
		f.Log.Warn("made a data key; keep a copy away from this host, as the data is lost without it", "file",
			keys.Path, "public_key", key.Public())
	}
	return key, err
}

// begin makes the first ring of a folder, which is from then on being converted.
func (f Folder) begin(keys Keys) (*Key, *Ring, error) {
	found, err := f.survey()
	if err == nil && found.encrypted != "" {
		err = f.lostRing(found.encrypted)
	}
	if err == nil {
		err = f.checkRoom(found)
	}
	if err != nil {
		return nil, nil, err
	}
	key, err := f.readOrMakeKey(keys)
	if err == nil {
		err = disk.WriteFile(f.Files, f.markPath(), nil)
	}
	if err != nil {
		return nil, nil, err
	}
	ring := NewRing()
	return key, ring, f.writeRing(ring, key)
}

// replaceKey adds a master key, so that the old key and a copy of the old ring open no file that is made from now on.
func (f Folder) replaceKey(stored *wrapped, keys Keys) (*Key, *Ring, error) {
	_, ring, err := f.open(stored, "--old-data-key", keys.Old)
	if err != nil {
		return nil, nil, err
	}
	key, err := f.readOrMakeKey(keys)
	if err != nil {
		return nil, nil, err
	}
	ring = ring.withNewMaster()
	if err := f.writeRing(ring, key); err != nil {
		return nil, nil, err
	}
	f.Log.Info("changed the data key; keep the old one for the backups that were made with it", "public_key",
		key.Public())
	return key, ring, nil
}

func (f Folder) writeRing(ring *Ring, key *Key) error {
	content, err := ring.wrap(key)
	if err == nil {
		err = disk.WriteFile(f.Files, f.ringPath(), content)
	}
	if err != nil {
		return fmt.Errorf("write the ring of keys: %w", err)
	}
	return nil
}

// lieWithin reports whether a path, which need not exist, is in a folder, by its name or through links.
func lieWithin(path, folder string) bool {
	within := func(path, folder string) bool {
		relative, err := filepath.Rel(folder, path)
		return err == nil && filepath.IsLocal(relative)
	}
	path, _ = filepath.Abs(path) // It fails only if nothing relative can be opened either.
	folder, _ = filepath.Abs(folder)
	return within(path, folder) || within(resolve(path), resolve(folder))
}

// resolve follows the links in as much of an absolute path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
