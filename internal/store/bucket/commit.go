package bucket

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/store/object"
)

// commit is the state of the copy. In the bucket it is a header and a line of JSON, and then the bytes of its pieces.
type commit struct {
	Number int64     `json:"number"`
	Time   time.Time `json:"time"`
	Owner  string    `json:"owner"`
	// Stopped says that its writer is about to.
	Stopped  bool       `json:"stopped,omitempty"`
	Previous object.Ref `json:"previous,omitzero"`
	Keys     keys       `json:"keys,omitempty"`

	// Cut is the moment of the folder that it describes. It is zero until there has been a whole copy.
	Cut time.Time `json:"cut,omitzero"`
	// Catalog lists the files that are final, by name. Changed has what differs from that by now, and nil for one
	// that is gone.
	Catalog Object           `json:"catalog,omitzero"`
	Changed map[string]*file `json:"changed,omitempty"`
	// Growing has the other files. What their parts lack is in the pieces of the commits from Since on.
	Growing map[string]growing `json:"growing,omitempty"`
	Since   int64              `json:"since"`
	// Clear says that some of those were written without a key.
	Clear  bool    `json:"clear,omitempty"`
	Pieces []piece `json:"pieces,omitempty"`
	// Swept is the number below which no commit is left.
	Swept int64 `json:"swept,omitempty"`

	ref object.Ref
	// begun is when this process began to write it, by a clock that is never set.
	begun time.Time
}

// file is one that will never change.
type file struct {
	Object
	Uploaded time.Time `json:"uploaded"`
	// Stays says that it must be on the disk too.
	Stays bool `json:"stays,omitempty"`
	// Ahead says that it is newer than the commit's cut.
	Ahead bool `json:"ahead,omitempty"`
}

// growing is the beginning of a file that is not final.
type growing struct {
	Edition string   `json:"edition,omitempty"`
	Sum     disk.Sum `json:"sum"`
	Parts   []part   `json:"parts,omitempty"`
}

// part is the next bytes of such a file. Upto is the sum of all up to its end.
type part struct {
	Object
	Upto disk.Sum `json:"upto"`
}

// inParts returns the sum of what its parts hold.
func (g growing) inParts() disk.Sum {
	if len(g.Parts) == 0 {
		return disk.Sum{}
	}
	return g.Parts[len(g.Parts)-1].Upto
}

// piece is a few bytes of one, which a commit carries itself.
type piece struct {
	Name    string `json:"name"`
	Edition string `json:"edition,omitempty"`
	From    int64  `json:"from"`
	Size    int    `json:"size"`

	data []byte
}

// catalog has the final files by name.
type catalog map[string]*file

// Keys count down, so that the newest commit is the first that a server lists.
const lastCommit = 999_999_999_999

func commitKey(number int64) string { return fmt.Sprintf("%s%012d", commitsFolder, lastCommit-number) }

// commitNumber returns zero for the key of anything else.
func commitNumber(key string) int64 {
	down, err := strconv.ParseInt(strings.TrimPrefix(key, commitsFolder), 10, 64)
	if err != nil || commitKey(lastCommit-down) != key {
		return 0
	}
	return lastCommit - down
}

// newest returns the commit with the highest number, or a zero one. Of its versions, the first counts.
func (b *Bucket) newest(ctx context.Context, current bool) (found object.Listed, _ error) {
	for listed, err := range b.Objects.List(ctx, object.Listing{Folder: commitsFolder, Page: 4, Current: current}) {
		if err != nil || found.Key != "" && listed.Key != found.Key {
			return found, err
		}
		if commitNumber(listed.Key) > 0 {
			found = listed
		}
	}
	return found, nil
}

// put fails if the commit's number has been taken.
func (b *Bucket) put(ctx context.Context, c *commit) error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	content := append(append(format.Header(), text...), '\n')
	for _, p := range c.Pieces {
		content = append(content, p.data...)
	}
	var wrapped bytes.Buffer
	err = c.Keys.wrap(&wrapped, bytes.NewReader(content), envelope{Compressed: true, Encrypted: len(c.Keys) > 0})
	if err == nil {
		c.ref, err = b.Objects.PutFirst(ctx, commitKey(c.Number), wrapped.Bytes())
	}
	return err
}

// ageHeader begins whatever age has encrypted.
const ageHeader = "age-encryption.org/"

func (b *Bucket) readCommit(ctx context.Context, k keys, ref object.Ref) (*commit, error) {
	body, err := b.Objects.Get(ctx, ref, 0, ref.Stored)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	wrapped, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	place := b.Objects.Place(ref.Key)
	var content bytes.Buffer
	err = k.unwrap(&content, bytes.NewReader(wrapped),
		envelope{Compressed: true, Encrypted: bytes.HasPrefix(wrapped, []byte(ageHeader))})
	if errors.Is(err, errKey) {
		return nil, fmt.Errorf("%s %w", b.Objects.Address(), err)
	} else if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", place, err)
	}
	rest, err := format.Strip(place, content.Bytes())
	if err != nil {
		return nil, err
	}
	text, data, _ := bytes.Cut(rest, []byte("\n"))
	c := &commit{ref: ref}
	err = json.Unmarshal(text, c)
	for i := 0; i < len(c.Pieces) && err == nil; i++ {
		if size := c.Pieces[i].Size; size < 0 || size > len(data) {
			err = io.ErrUnexpectedEOF
		} else {
			c.Pieces[i].data, data = data[:size], data[size:]
		}
	}
	if err != nil || c.Number != commitNumber(ref.Key) {
		return nil, fmt.Errorf("%s is damaged, or is not a mirror's", place)
	}
	return c, nil
}

// readCatalog returns the final files as a commit has them.
func (b *Bucket) readCatalog(ctx context.Context, c *commit) (catalog, error) {
	files := catalog{}
	if c.Catalog.Key != "" {
		var text bytes.Buffer
		if err := b.download(ctx, c.Keys, c.Catalog, &text); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text.Bytes(), &files); err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", b.Objects.Place(c.Catalog.Key), err)
		}
	}
	files.apply(c.Changed)
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(files)), maps.Keys(c.Growing)) {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s names %q, which is no file of a data folder", b.Objects.Place(c.ref.Key), name)
		}
	}
	return files, nil
}

func (c catalog) apply(changed map[string]*file) {
	for name, f := range changed {
		if f == nil {
			delete(c, name)
		} else {
			c[name] = f
		}
	}
}

// successor returns the next commit, as long as nothing changes.
func (c *commit) successor() *commit {
	next := *c
	next.Number, next.Time, next.Previous = c.Number+1, time.Now().UTC(), c.ref
	next.Stopped, next.Pieces, next.Changed = false, nil, map[string]*file{}
	maps.Copy(next.Changed, c.Changed)
	return &next
}
