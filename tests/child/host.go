package child

import (
	"cmp"
	"fmt"
	"os/exec"
)

// Host is where a process runs. The zero one is the test's own, on loopback.
type Host struct {
	IP string
	// Holder is a process in the host's network namespace.
	Holder int
}

// Addr returns a port's address there.
func (h Host) Addr(port int) string { return fmt.Sprintf("%s:%d", h.Name(), port) }

// Name returns its IP address.
func (h Host) Name() string { return cmp.Or(h.IP, "127.0.0.1") }

// Enter returns a command that runs another there, as the same process.
func (h Host) Enter(cmd *exec.Cmd) *exec.Cmd {
	if h.Holder == 0 {
		return cmd
	}
	namespace := fmt.Sprintf("--net=/proc/%d/ns/net", h.Holder)
	return exec.Command("nsenter", append([]string{namespace, cmd.Path}, cmd.Args[1:]...)...)
}
