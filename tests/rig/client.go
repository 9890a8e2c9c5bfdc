package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/tests/child"
)

// Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	Status         int
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\nstdout: %s\nstderr: %s", r.Status, r.Stdout, r.Stderr)
}

// Run runs the binary to its end.
func Run(t T, command Command) Result {
	t.Helper()
	var stdout strings.Builder
	result := run(t, command, &stdout, 2*Patience)
	result.Stdout = stdout.String()
	return result
}

func run(t T, command Command, stdout io.Writer, limit time.Duration) Result {
	t.Helper()
	var stderr strings.Builder
	cmd := command.prepare(t)
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	process, err := child.Start(cmd)
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	select {
	case <-process.Done():
	case <-ctx.Done():
		process.Kill()
		t.Fatalf("afterimage %q: %v\n%s", command.Args, ctx.Err(), &stderr)
	}
	return Result{Status: process.Wait(), Stderr: stderr.String()}
}

// Client runs client commands against one mirror.
type Client struct {
	URL, Token string

	t T
}

// NewClient is a client of a mirror that the test has started by itself.
func NewClient(t T, url, token string) *Client { return &Client{url, token, t} }

// Env is the environment that points a command at the mirror.
func (c *Client) Env() []string {
	return []string{"AFTERIMAGE_URL=" + c.URL, "AFTERIMAGE_TOKEN=" + c.Token}
}

// Run runs a command that may fail.
func (c *Client) Run(args ...string) Result {
	c.t.Helper()
	return Run(c.t, Command{Args: args, Env: c.Env()})
}

// Must runs a command that must succeed, and returns its standard output.
func (c *Client) Must(args ...string) string {
	c.t.Helper()
	result := c.Run(args...)
	c.succeeded(args, result)
	return result.Stdout
}

// Stream is Must for a command with much to print.
func (c *Client) Stream(out io.Writer, args ...string) {
	c.t.Helper()
	c.succeeded(args, run(c.t, Command{Args: args, Env: c.Env()}, out, 10*Patience))
}

func (c *Client) succeeded(args []string, result Result) {
	c.t.Helper()
	if result.Status != 0 {
		c.t.Fatalf("afterimage %q: %s", args, result)
	}
}

// AddSource registers a source and returns its join token.
func (c *Client) AddSource(name string, flags ...string) string {
	c.t.Helper()
	output := c.Must(append([]string{"source", "add", name}, flags...)...)
	if len(strings.Fields(output)) != 1 {
		c.t.Fatalf("source add printed more or less than a token: %q", output)
	}
	return strings.TrimSpace(output)
}

// Wait returns once all that the source has committed is in the trail and on the standby.
func (c *Client) Wait(source string) {
	c.t.Helper()
	c.WaitWithin(source, Patience)
}

// WaitWithin is Wait for a backlog that may outlast Patience.
func (c *Client) WaitWithin(source string, timeout time.Duration) {
	c.t.Helper()
	args := []string{"wait", source, "--timeout", timeout.String()}
	c.succeeded(args, run(c.t, Command{Args: args, Env: c.Env()}, io.Discard, timeout+Patience))
}

// poll asks the API, as starting a command for each look would cost a tenth of the suite's time. Where there is no
// answer, the command says why.
func (c *Client) poll(route string) (body string, answered bool) {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.URL+"/api/v1"+route, nil)
	check(c.t, err)
	request.Header.Set("Authorization", "Bearer "+c.Token)
	response, err := oneOff.Do(request)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return string(answer), err == nil && response.StatusCode == http.StatusOK
}

var oneOff = http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Status is the status of one source.
func (c *Client) Status(source string) Status {
	c.t.Helper()
	var all struct{ Sources []Status }
	output, answered := c.poll("/status")
	if !answered {
		output = c.Must("status", "--json")
	}
	check(c.t, json.Unmarshal([]byte(output), &all))
	for _, status := range all.Sources {
		if status.Name == source {
			return status
		}
	}
	c.t.Fatalf("status does not list %s: %s", source, output)
	return Status{}
}

// AwaitState waits for a source to be in a state, and returns its status then.
func (c *Client) AwaitState(source string, state State) Status {
	c.t.Helper()
	var status Status
	Eventually(c.t, func() error {
		status = c.Status(source)
		if status.State != state {
			return fmt.Errorf("want state %s, have %+v", state, status)
		}
		return nil
	})
	return status
}

// Search returns the records of the trail that match the filters, oldest first.
func (c *Client) Search(filters ...string) []Record {
	c.t.Helper()
	var records []Record
	c.Scan(func(r Record) { records = append(records, r) }, filters...)
	return records
}

// Scan is Search for a result that is too large to keep in memory.
func (c *Client) Scan(visit func(Record), filters ...string) {
	c.t.Helper()
	dir := TempDir(c.t)
	defer os.RemoveAll(dir)
	output, err := os.Create(filepath.Join(dir, "records"))
	check(c.t, err)
	defer output.Close()
	c.Stream(output, append([]string{"audit", "search", "--format", "jsonl"}, filters...)...)

	_, err = output.Seek(0, io.SeekStart)
	check(c.t, err)
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 1<<30)
	for lines.Scan() {
		var record Record
		if err := json.Unmarshal(lines.Bytes(), &record); err != nil {
			c.t.Fatalf("audit search printed %.500q: %v", lines.Bytes(), err)
		}
		visit(record)
	}
	check(c.t, lines.Err())
}

// WantSound fails the test unless the seals hold, and the archive bears out every trail.
func (c *Client) WantSound() {
	c.t.Helper()
	c.Must("audit", "verify")
}
