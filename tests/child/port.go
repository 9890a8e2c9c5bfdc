package child

import (
	"fmt"
	"syscall"
)

// Port is a loopback TCP port, reserved until Release.
//
// The reservation is a socket that is bound but never listens. The kernel gives
// that port to nobody who asks for a free one, yet a server that names it and
// sets SO_REUSEADDR (mysqld and every Go listener do) can listen on it. So there
// is no moment, not even during a restart, at which another test can take it.
type Port struct {
	Number int
	socket int
}

// ReservePort reserves a free port.
func ReservePort() (*Port, error) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("reserve a port: %w", err)
	}
	port := &Port{socket: socket}
	if err := port.bind(); err != nil {
		port.Release()
		return nil, fmt.Errorf("reserve a port: %w", err)
	}
	return port, nil
}

func (p *Port) bind() error {
	if err := syscall.Bind(p.socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return err
	}
	bound, err := syscall.Getsockname(p.socket)
	if err != nil {
		return err
	}
	p.Number = bound.(*syscall.SockaddrInet4).Port
	// Only after the bind, which could otherwise share another reservation's port.
	return syscall.SetsockoptInt(p.socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
}

// Addr is the port as host:port.
func (p *Port) Addr() string { return fmt.Sprintf("127.0.0.1:%d", p.Number) }

// Release ends the reservation. Calling it again does nothing.
func (p *Port) Release() {
	if p.socket >= 0 {
		_ = syscall.Close(p.socket)
		p.socket = -1
	}
}
