package witness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

var memoryFormat = disk.NewFormat("witness", 1)

const (
	// rememberEvery is also how far the place in the connection log lags that in the binary log, since
	// a transaction's lines come before it.
	rememberEvery = 2 * time.Second
	// idleBytes is how much of a connection log with no transactions in it is worth not reading again.
	idleBytes = 16 << 20
)

// memory lets a restarted agent name what was done while it was away. Only a connection log can.
type memory struct {
	Place   place           `json:"place"`
	History json.RawMessage `json:"book"`
}

// page is a logReader at one moment.
type page struct {
	Bookmark bookmark `json:"bookmark"`
	// Path is the file that --connection-log auto has led to.
	Path   string   `json:"path,omitempty"`
	Zone   int64    `json:"zone"`
	Logins []*login `json:"logins"`
	doubts
}

// keeper decides what is remembered, and when.
type keeper struct {
	// older and newer are pages, of which only the older is surely behind the cursor.
	older, newer         json.RawMessage
	olderMark, newerMark bookmark
	turned               time.Time
	saved                place
	savedMark            bookmark
}

func (w *Witness) memoryPath() string { return filepath.Join(w.Folder, "state") }

func (w *Witness) recall() error {
	content, err := disk.ReadFile(vfs.Default, w.memoryPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if content, err = memoryFormat.Strip(w.memoryPath(), content); err != nil {
		return err
	}
	var m memory
	var p page
	err = json.Unmarshal(content, &m)
	if err == nil {
		err = json.Unmarshal(m.History, &p)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w; delete it", w.memoryPath(), err)
	}
	w.cursor.place = m.Place
	if w.runner != nil {
		w.connLog.tail.path = p.Path
	}
	w.connLog.tail.at, w.connLog.sets.notBefore = p.Bookmark, 0
	w.connLog.audit.zone = p.Zone
	w.connLog.doubts = p.doubts
	for _, in := range p.Logins {
		if in != nil {
			w.connLog.logins.put(in.ID, in)
		}
	}
	return nil
}

// turnPage is called before the connection log is read on, and the round that follows judges all that it held until
// then.
func (w *Witness) turnPage() (err error) {
	if k := &w.keeper; time.Since(k.turned) >= rememberEvery && (k.newer == nil || w.worthSaving()) {
		k.older, k.turned = k.newer, time.Now()
		k.olderMark, k.newerMark = k.newerMark, w.connLog.tail.at
		k.newer, err = json.Marshal(page{
			Bookmark: w.connLog.tail.at, Zone: w.connLog.audit.zone, Logins: w.connLog.open(),
			doubts: w.connLog.doubts, Path: w.connLog.tail.path,
		})
		if k.older == nil {
			k.older, k.olderMark = k.newer, k.newerMark
		}
		err = errors.Join(err, w.remember())
	}
	return err
}

func (w *Witness) worthSaving() bool {
	k, mark := &w.keeper, w.connLog.tail.at
	return k.saved != w.cursor.place || mark.Inode != k.savedMark.Inode || mark.Offset > k.savedMark.Offset+idleBytes ||
		w.holdsText()
}

// remember saves how far the findings reach, once those are durable.
func (w *Witness) remember() error {
	k := &w.keeper
	if k.older == nil {
		return nil
	}
	content, err := json.Marshal(memory{Place: w.cursor.place, History: k.older})
	if err := errors.Join(err, w.spool.sync()); err != nil {
		return err
	}
	k.saved, k.savedMark = w.cursor.place, w.connLog.tail.at
	return disk.WriteFile(vfs.Default, w.memoryPath(), append(memoryFormat.Header(), content...))
}
