package rig

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// BucketStatus is what `status --json` prints of one.
type BucketStatus struct {
	BehindSeconds float64 `json:"behind_seconds"`
	Recoverable   bool
	WaitingBytes  int64 `json:"waiting_bytes"`
	Error         string
}

// Bucket returns its status.
func (c *Client) Bucket() BucketStatus {
	c.t.Helper()
	body, answered := c.poll("/status")
	if !answered {
		body = c.Must("status", "--json")
	}
	var status struct{ Bucket BucketStatus }
	check(c.t, json.Unmarshal([]byte(body), &status))
	return status.Bucket
}

// AwaitBucket returns once that has all that the mirror has now.
func (c *Client) AwaitBucket() {
	c.t.Helper()
	called := time.Now()
	Eventually(c.t, func() error {
		since := time.Since(called).Seconds()
		if b := c.Bucket(); !b.Recoverable || b.BehindSeconds >= since || b.WaitingBytes > 0 || b.Error != "" {
			return fmt.Errorf("the bucket is %+v", b)
		}
		return nil
	})
}

// Successor starts a mirror on a new data folder, at the addresses of one that has ended, and does not wait for it.
func (m *Mirror) Successor(flags ...string) *Mirror {
	m.t.Helper()
	next := &Mirror{DataDir: filepath.Join(TempDir(m.t), "mirror"), Listen: m.Listen, Client: m.Client, t: m.t}
	next.Process = Start(m.t, Command{Args: append([]string{
		"mirror", "--data", next.DataDir, "--listen", m.Listen, "--http", strings.TrimPrefix(m.URL, "http://"),
	}, flags...)})
	return next
}
