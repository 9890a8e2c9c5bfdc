// Package netns makes hosts in network namespaces, and partitions between them.
//
// Invariant: the test itself runs in a namespace of its own, so nothing of the machine's network is changed.
package netns

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/rig"
)

const inside = "NETNS_INSIDE"

// Enter runs this program again in a new namespace. It returns an error if the machine does not allow that.
func Enter() error {
	if os.Getenv(inside) != "" {
		return ip(child.Host{}, "link set lo up")
	}
	isolate := []string{"unshare", "--map-root-user", "--net"}
	trial := exec.Command(isolate[0], append(isolate[1:], "ip", "link", "add", "type", "veth")...)
	output, err := trial.CombinedOutput()
	if err != nil {
		return fmt.Errorf("make a network namespace: %w: %s", err, output)
	}
	unshare, err := exec.LookPath(isolate[0])
	self, selfErr := os.Executable()
	if err := errors.Join(err, selfErr); err != nil {
		return err
	}
	return syscall.Exec(unshare, append(append(isolate, self), os.Args[1:]...), append(os.Environ(), inside+"=1"))
}

// ip runs some commands of that program on a host.
func ip(host child.Host, commands ...string) error {
	cmd := host.Enter(exec.Command("ip", "-batch", "-"))
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, output)
	}
	return nil
}

// Network is a bridge, on which the test reaches every host.
type Network struct {
	t      rig.T
	number int32
	hosts  int
}

var networks atomic.Int32

// New returns one without hosts.
func New(t rig.T) *Network {
	n := &Network{t: t, number: networks.Add(1)}
	n.must(ip(child.Host{}, fmt.Sprintf("link add br%d up type bridge", n.number),
		fmt.Sprintf("address add 10.%d.0.254/24 dev br%[1]d", n.number)))
	return n
}

func (n *Network) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatalf("%v", err)
	}
}

// AddHost returns one that lasts until the test ends.
func (n *Network) AddHost() child.Host {
	n.hosts++
	holder, err := child.Start(exec.Command("unshare", "--net", "sleep", "1d"))
	n.must(err)
	n.t.Cleanup(holder.Kill)
	host := child.Host{IP: fmt.Sprintf("10.%d.0.%d", n.number, n.hosts), Holder: holder.PID()}
	rig.Eventually(n.t, func() error {
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", host.Holder)); string(name) != "sleep\n" {
			return errors.New("the namespace is not there yet")
		}
		return nil
	})
	n.must(ip(child.Host{}, fmt.Sprintf("link add v%d.%d up master br%[1]d type veth peer name eth0 netns %[3]d",
		n.number, n.hosts, host.Holder)))
	n.must(ip(host, "link set lo up", "link set eth0 up", "address add "+host.IP+"/24 dev eth0"))
	return host
}

// Cut has every packet between one host and some others vanish, with no error to either side.
func (n *Network) Cut(one child.Host, others ...child.Host) {
	n.each(one, others, "neighbor replace %s lladdr 02:00:00:00:00:00 nud permanent dev eth0")
}

// Join undoes Cut, if that has been done.
func (n *Network) Join(one child.Host, others ...child.Host) {
	n.each(one, others, "neighbor replace %s nud none dev eth0\nneighbor delete %[1]s dev eth0")
}

func (n *Network) each(one child.Host, others []child.Host, command string) {
	n.t.Helper()
	var own []string
	for _, other := range others {
		own = append(own, fmt.Sprintf(command, other.IP))
		n.must(ip(other, fmt.Sprintf(command, one.IP)))
	}
	n.must(ip(one, own...))
}
