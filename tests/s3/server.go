// Package s3 starts real S3 servers on loopback, and puts faults between them and their clients.
//
// Invariant: every client has static credentials and a region, so none looks for a cloud's metadata service.
package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// Kind is a make of server.
type Kind string

// The kinds. MinIO starts in a second, so the short tests use that.
const (
	MinIO     Kind = "minio"
	SeaweedFS Kind = "seaweedfs"
)

const (
	accessKey = "testkey"
	secretKey = "testsecret123"
	region    = "us-east-1"
)

// Env has a process, and those that it starts, log in to these servers.
var Env = map[string]string{"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey, "AWS_REGION": region}

// Server is one that all tests of a process share.
type Server struct {
	URL string
	// Client has all rights, as a mirror's admin does.
	Client *minio.Client

	folder  string
	process *child.Process
	ports   []*child.Port
}

var started = struct {
	sync.Mutex
	servers map[Kind]*Server
}{servers: map[Kind]*Server{}}

// Each runs a test against MinIO, and in the long form against SeaweedFS too.
func Each(t *testing.T, test func(*testing.T, *Server)) {
	t.Parallel()
	for _, kind := range []Kind{MinIO, SeaweedFS} {
		if kind == MinIO || sandbox.Long() {
			t.Run(string(kind), func(t *testing.T) { test(t, Shared(t, kind)) })
		}
	}
}

// Shared returns the server of a kind, which it starts if need be. Close must follow before the process ends.
func Shared(t testing.TB, kind Kind) *Server {
	t.Helper()
	s, err := Start(kind)
	if errors.Is(err, fs.ErrNotExist) && os.Getenv("AFTERIMAGE_TEST_SERVERS") == "" {
		t.Skipf("%s is not installed; run scripts/install %[1]s", kind)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Start is Shared for a program that is no test.
func Start(kind Kind) (*Server, error) {
	started.Lock()
	defer started.Unlock()
	if s := started.servers[kind]; s != nil {
		return s, nil
	}
	s := &Server{}
	if err := s.start(kind); err != nil {
		s.close()
		return nil, fmt.Errorf("start %s: %w", kind, err)
	}
	started.servers[kind] = s
	return s, nil
}

// Close stops the servers.
func Close() {
	started.Lock()
	defer started.Unlock()
	for _, s := range started.servers {
		s.close()
	}
	clear(started.servers)
}

func (s *Server) close() {
	if s.process != nil {
		s.process.Kill()
	}
	for _, port := range s.ports {
		port.Release()
	}
	_ = os.RemoveAll(s.folder) // It is temporary.
}

func (s *Server) start(kind Kind) (err error) {
	for name, value := range Env {
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		return err
	}
	if s.folder, err = os.MkdirTemp("", "afterimage-s3-"); err != nil {
		return err
	}
	command, err := s.command(kind)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.folder, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command.Dir, command.Stdout, command.Stderr = s.folder, log, log
	if s.process, err = child.Start(command); err != nil {
		return err
	}
	s.URL = "http://" + s.ports[0].Addr()
	s.Client, err = minio.New(s.ports[0].Addr(),
		&minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: region, MaxRetries: 1})
	if err != nil {
		return err
	}
	return s.awaitReady()
}

func (s *Server) command(kind Kind) (*exec.Cmd, error) {
	for range 8 {
		port, err := child.ReservePort()
		if err != nil {
			return nil, err
		}
		s.ports = append(s.ports, port)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	programs := filepath.Join(cache, "dbservers", string(kind), "bin")
	if kind == MinIO {
		command := exec.Command(filepath.Join(programs, "minio"), "server", "--address", s.ports[0].Addr(),
			"--certs-dir", "certs", "data")
		command.Env = []string{"HOME=" + s.folder, "MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey,
			"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_CI_CD=on"}
		return command, nil
	}
	args := []string{"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3",
		"-s3.port.iceberg=0", "-s3.config=s3.json", "-master.volumeSizeLimitMB=64", "-volume.max=1000"}
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", part, s.ports[2*i].Number),
			fmt.Sprintf("-%s.port.grpc=%d", part, s.ports[2*i+1].Number))
	}
	identities := fmt.Sprintf(`{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],`+
		`"actions":["Admin","Read","Write","List","Tagging"]}]}`, accessKey, secretKey)
	return exec.Command(filepath.Join(programs, "weed"), args...),
		os.WriteFile(filepath.Join(s.folder, "s3.json"), []byte(identities), 0o600)
}

// awaitReady returns once an object can be written.
func (s *Server) awaitReady() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for s.process.Running() && retry.Pause(ctx, 50*time.Millisecond) {
		_ = s.Client.MakeBucket(ctx, "ready", minio.MakeBucketOptions{}) // It may be there from the last try.
		_, err = s.Client.PutObject(ctx, "ready", "ready", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		if err == nil {
			return nil
		}
	}
	log, _ := os.ReadFile(filepath.Join(s.folder, "log")) // It only explains.
	return errors.Join(err, errors.New(string(log[max(len(log)-2000, 0):])))
}
