package rig

import (
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/afterimage-db/afterimage/tests/child"
)

// Patience bounds every wait. Only a failing test ever waits this long.
const Patience = time.Minute

// Eventually polls until condition returns nil, or fails the test with its last error.
func Eventually(t T, condition func() error) {
	t.Helper()
	eventuallyWithin(t, Patience, condition)
}

func eventuallyWithin(t T, patience time.Duration, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", patience, err)
		}
		select {
		case <-time.After(pause):
		case <-t.Context().Done():
			t.Fatalf("interrupted: %v", err)
		}
	}
}

// Random returns a generator, and logs the AFTERIMAGE_TEST_SEED that repeats it.
func Random(t T) *rand.Rand {
	t.Helper()
	seed := rand.Uint64()
	if setting := os.Getenv("AFTERIMAGE_TEST_SEED"); setting != "" {
		var err error
		seed, err = strconv.ParseUint(setting, 10, 64)
		check(t, err)
	}
	t.Logf("AFTERIMAGE_TEST_SEED=%d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

// FreeAddr is a loopback address that is reserved until the test ends.
func FreeAddr(t T) string { return FreeAddrOn(t, child.Host{}) }

// FreeAddrOn is FreeAddr for any host.
func FreeAddrOn(t T, host child.Host) string {
	t.Helper()
	port, err := child.ReservePort()
	check(t, err)
	t.Cleanup(port.Release)
	return host.Addr(port.Number)
}

// TempDir is a folder that is removed when the test ends.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "afterimage-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	return dir
}

func check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
