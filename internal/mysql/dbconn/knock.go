package dbconn

import (
	"bufio"
	"crypto/rand"
	"time"

	"github.com/go-sql-driver/mysql"

	"context"
	"net"
)

// Knock returns the IP address and port at which a server greets a caller, or "" if none does. It does not log in.
func Knock(ctx context.Context, address string) string {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return ""
	}
	hangUp := context.AfterFunc(ctx, func() { _ = conn.Close() })
	// A server that turns this host away, or has too many connections, is alive too.
	const greeting, refusal = 10, 0xff
	in := bufio.NewReader(conn)
	packet, err := in.Peek(5)
	hangUp()
	if err != nil || packet[3] != 0 || packet[4] != greeting && packet[4] != refusal {
		_ = conn.Close() // Nothing was written.
		return ""
	}
	go takeLeave(peekedConn{conn, in})
	return conn.RemoteAddr().String()
}

type peekedConn struct {
	net.Conn
	in *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

// takeLeave has itself refused, under a name and a password that no account has. A server blocks a host that has
// hung up on its greeting max_connect_errors times.
func takeLeave(conn net.Conn) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	config := mysql.NewConfig()
	config.User, config.Passwd, config.Logger = "afterimage-knock", rand.Text(), &mysql.NopLogger{}
	config.DialFunc = func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	if connector, err := mysql.NewConnector(config); err == nil {
		_, _ = connector.Connect(ctx) // The refusal is the point.
	}
}
