package mirror

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/bucket"
)

// storedNames begin the names of what a mirror keeps at the top of its data folder. A conversion leaves any other file
// there alone, as it may be a certificate or a script of the user's.
var storedNames = []string{"access", wire.AuthorityFile, bucket.TieName, "control", "seals", "sources"}

func isStored(name string) bool {
	return slices.ContainsFunc(storedNames, func(start string) bool { return strings.HasPrefix(name, start) })
}

// unlock sets key and ring, if there is a data key, and returns the disk as the mirror must see it.
func (c *Config) unlock(ctx context.Context) (_ vfs.FS, err error) {
	folder := crypt.Folder{Files: vfs.Default, Path: c.Data, Encrypts: c.converts, Log: c.Log}
	c.key, c.ring, err = folder.Unlock(crypt.Keys{Path: c.DataKey, Old: c.OldDataKey, Elsewhere: c.keyElsewhere()})
	if err != nil || c.ring == nil {
		return vfs.Default, err
	}
	err = folder.Convert(ctx, c.ring, func() error { return cluster.EncryptLog(c.Data, c.ring, c.Log) })
	return c.ring.Files(vfs.Default, c.staysPlain), err
}

// keyElsewhere says where to get the data key if this mirror must not make one, and is empty if it may.
func (c *Config) keyElsewhere() string {
	if c.ClusterJoin != "" {
		return "the nodes of a cluster have the same data key, so copy that file from another node"
	}
	return ""
}

// publicKey names the data key, and is empty without one.
func (c *Config) publicKey() string {
	if c.key == nil {
		return ""
	}
	return c.key.Public()
}

// staysPlain reports the files that other programs read, and those outside the data folder.
func (c *Config) staysPlain(path string) bool {
	path = strings.TrimSuffix(filepath.Clean(path), disk.DraftSuffix)
	name, err := filepath.Rel(c.Data, path)
	return err != nil || !filepath.IsLocal(name) || name == access.BuiltIn || name == "seal.key" ||
		path == filepath.Clean(c.SealKey)
}

// converts reports whether a path in the data folder is, or may hold, a file that the mirror reads as encrypted.
func (c *Config) converts(name string) bool {
	path := filepath.Join(c.Data, name)
	return (isStored(name) || cluster.KeepsInFiles(name)) && !c.staysPlain(path) && !c.names(path)
}

// names reports whether a setting names a file, by whatever path.
func (c *Config) names(path string) bool {
	info, err := os.Stat(path)
	settings := []string{
		c.SealKey, c.FailoverHook, c.HTTPCert, c.HTTPKey, c.ReplicationCert, c.ReplicationKey, c.ClusterCACert,
	}
	return err == nil && slices.ContainsFunc(settings, func(setting string) bool {
		named, err := os.Stat(setting)
		return err == nil && os.SameFile(info, named)
	})
}
