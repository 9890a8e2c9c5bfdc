package erasure

import (
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
)

// Retention says when the archive, the snapshots and the bucket will no longer have an erased row.
type Retention struct {
	// DroppedBy is when retention will have dropped the last copy, if the Needs are met today. It is absent if no
	// age is set. BucketBy is the same for a bucket, whose lock may last longer.
	DroppedBy time.Time `json:"dropped_by,omitzero"`
	BucketBy  time.Time `json:"bucket_by,omitzero"`
	// Needs are what somebody has to do for that.
	Needs []string `json:"needs"`
	Text  string   `json:"text"`
}

// Copies is what decides how long a source keeps the copies of a row.
type Copies struct {
	Source                string
	Retain, SnapshotEvery time.Duration
	RetainSize            int64
	// Bucket says that there is one, and Lock is how long that keeps each object.
	Bucket bool
	Lock   time.Duration
	// StillThere says that the source has the row, and Dropped that neither archive nor snapshots do.
	StillThere, Dropped bool
	// OpenFile is the last log file with the row, if the source has yet to close it. Otherwise it did so at Closed.
	OpenFile string
	Closed   time.Time
	// HasSnapshots says that there is any, and Successor is when the first after that file was stored, if one was.
	HasSnapshots bool
	Successor    time.Time
}

// retentionSlack allows for the rounds in which retention and the bucket's copier run.
const retentionSlack = time.Hour

// Retention works out the dates. A log file goes only after a later snapshot has reached the age.
func (c Copies) Retention(now time.Time) Retention {
	r := Retention{Needs: []string{}}
	if c.Dropped {
		r.Text = "retention has dropped every copy in the archive and the snapshots"
		if c.Lock > 0 {
			r.BucketBy = now.Add(c.Lock + retentionSlack)
			r.Text += "; the bucket's lock may keep one, at most until " + trail.Minute(r.BucketBy)
		}
		return r
	}
	last := c.Closed
	if c.StillThere {
		r.Needs = append(r.Needs, "delete the row on the source, as each new snapshot has it until then")
	}
	if c.OpenFile != "" {
		r.Needs, last = append(r.Needs, "have the source close "+c.OpenFile+", with FLUSH BINARY LOGS"), now
	}
	switch {
	case !c.Successor.IsZero():
		last = c.Successor
	case c.SnapshotEvery > 0:
		last = now.Add(c.SnapshotEvery)
	case c.HasSnapshots:
		r.Needs, last = append(r.Needs, "take a later snapshot, with `afterimage snapshot create "+c.Source+"`"), now
	}
	if c.Retain == 0 {
		r.Text = c.withoutAge()
	} else {
		r.DroppedBy = latest(last.Add(c.Retain), now).Add(retentionSlack)
		r.Text = "retention will have dropped the last copy in the archive and the snapshots by " +
			trail.Minute(r.DroppedBy)
	}
	if c.Bucket && c.Retain > 0 {
		r.BucketBy = latest(r.DroppedBy, last.Add(c.Lock+retentionSlack))
		r.Text += ", and in the bucket by " + trail.Minute(r.BucketBy)
	}
	if c.Lock > 0 && (c.Retain == 0 || r.BucketBy.After(r.DroppedBy)) {
		r.Text += "; the bucket's lock keeps a copy until " + trail.Minute(last.Add(c.Lock)) + ", whatever is set"
	}
	if len(r.Needs) > 0 && c.Retain > 0 {
		r.Text += ". That takes these steps today: " + strings.Join(r.Needs, "; ")
	} else if len(r.Needs) > 0 {
		r.Text += ". Then " + strings.Join(r.Needs, "; ")
	}
	return r
}

func (c Copies) withoutAge() string {
	places := "the archive and the snapshots"
	if c.Bucket {
		places = "the archive, the snapshots and the bucket"
	}
	text := "no retention is set, so %s keep the row's values for good"
	if c.RetainSize > 0 {
		text = "no retention by age is set, so %s keep the row's values until --retain-size drops them, at no " +
			"known date"
	}
	return fmt.Sprintf(text+"; set one with `afterimage source set %s --retain 30d`", places, c.Source)
}

func latest(a, b time.Time) time.Time {
	if a.Before(b) {
		return b
	}
	return a
}
