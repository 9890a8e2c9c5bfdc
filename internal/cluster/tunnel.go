package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
)

const tunnelProtocol = "afterimage-tunnel"

// Tunnel opens a connection to a route of the peer's Mirror, which takes it with AcceptTunnel.
func Tunnel(ctx context.Context, p Peer, path string, header http.Header) (io.ReadWriteCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL().JoinPath(path).String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = header.Clone()
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", tunnelProtocol)
	response, err := p.Transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", p.ID, err)
	}
	if conn, is := response.Body.(io.ReadWriteCloser); is && response.StatusCode == http.StatusSwitchingProtocols {
		return conn, nil
	}
	defer response.Body.Close()
	return nil, fmt.Errorf("node %s: %s", p.ID, response.Status)
}

// AcceptTunnel returns the connection of a request from Tunnel, which the caller must close. A handler that returns
// without calling it refuses.
func AcceptTunnel(w http.ResponseWriter) (net.Conn, error) {
	conn, _, err := http.NewResponseController(w).Hijack() // The peer waits for this answer, so nothing is buffered.
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(conn,
		"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+tunnelProtocol+"\r\n\r\n")
	if err != nil {
		_ = conn.Close() // It has failed already.
		return nil, err
	}
	return conn, nil
}
