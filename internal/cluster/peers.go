package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/afterimage-db/afterimage/internal/cluster/replica"
)

// The paths between nodes carry a version, since a cluster is upgraded one node at a time.
const (
	nodePrefix   = "/node/1"
	mirrorPrefix = "/mirror/1"
)

// Peer is another node.
type Peer struct {
	ID      string
	address string
	// Transport reaches the URL.
	Transport http.RoundTripper
}

func (n *Node) peer(id, address string) Peer { return Peer{id, address, n.network.client} }

// Peers returns the other members.
func (n *Node) Peers() (peers []Peer) {
	for _, member := range n.members() {
		if string(member.ID) != n.ID {
			peers = append(peers, n.peer(string(member.ID), string(member.Address)))
		}
	}
	return peers
}

// URL is that of the peer's Mirror.
func (p Peer) URL() *url.URL { return &url.URL{Scheme: "https", Host: p.address, Path: mirrorPrefix} }

// Stream posts JSON to the peer's Mirror, and returns the answer.
func Stream[In any](ctx context.Context, p Peer, path string, in In) (io.ReadCloser, error) {
	return post(ctx, p, mirrorPrefix+path, in)
}

// Call is Stream for a route that Answer serves.
func Call[Out, In any](ctx context.Context, p Peer, path string, in In) (Out, error) {
	return exchange[Out](ctx, p, mirrorPrefix+path, in)
}

func call[Out, In any](ctx context.Context, p Peer, path string, in In) (Out, error) {
	return exchange[Out](ctx, p, nodePrefix+path, in)
}

func exchange[Out, In any](ctx context.Context, p Peer, path string, in In) (out Out, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := post(ctx, p, path, in)
	if err != nil {
		return out, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(text, &out)
	}
	return out, err
}

func post[In any](ctx context.Context, p Peer, path string, in In) (io.ReadCloser, error) {
	text, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+p.address+path, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	response, err := p.Transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", p.ID, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // A part of it will do.
	return nil, fmt.Errorf("node %s: %s", p.ID, strings.TrimSpace(string(reason)))
}

// Pour makes the handler of a route that takes JSON. An error after the first byte breaks the connection.
func Pour[In any](serve func(context.Context, In, io.Writer) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		out := &countingWriter{Writer: w}
		err := json.NewDecoder(r.Body).Decode(&in)
		if err == nil {
			err = serve(r.Context(), in, out)
		}
		if err != nil && out.count > 0 {
			panic(http.ErrAbortHandler)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	}
}

// Answer is Pour for an answer in JSON.
func Answer[In, Out any](serve func(context.Context, In) (Out, error)) http.HandlerFunc {
	return Pour(func(ctx context.Context, in In, w io.Writer) error {
		out, err := serve(ctx, in)
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(out)
	})
}

type countingWriter struct {
	io.Writer
	count int
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.count += len(p)
	return w.Writer.Write(p)
}

type filePart struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
}

// read implements replica.Peer.
func (p Peer) read(ctx context.Context, name string, offset, size int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
	defer cancel()
	body, err := post(ctx, p, nodePrefix+"/file", filePart{name, offset, size})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data := make([]byte, size)
	_, err = io.ReadFull(body, data)
	return data, err
}

func (n *Node) servePeers(ctx context.Context) {
	mux := http.NewServeMux()
	mux.Handle(mirrorPrefix+"/", http.StripPrefix(mirrorPrefix, n.mirror))
	mux.Handle(nodePrefix+"/index", Answer(func(context.Context, struct{}) (uint64, error) {
		return n.confirmedIndex()
	}))
	mux.Handle(nodePrefix+"/manifest", Answer(func(context.Context, struct{}) (replica.Manifest, error) {
		if manifest, known := n.Folder.Manifest(); known {
			return manifest, nil
		}
		return replica.Manifest{}, errors.New("it lacks files itself")
	}))
	mux.Handle(nodePrefix+"/file", Pour(func(_ context.Context, part filePart, w io.Writer) error {
		data, err := n.Folder.Read(part.Name, part.Offset, part.Size)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}))
	mux.Handle(nodePrefix+"/stage", Answer(n.stage))
	mux.Handle(nodePrefix+"/locate", Answer(func(_ context.Context, file replica.Staged) (string, error) {
		return n.Folder.Locate(file), nil
	}))
	mux.Handle(nodePrefix+"/in-use", Answer(func(context.Context, struct{}) (replica.InUse, error) {
		return n.inUse()
	}))
	reporting := Answer(n.reportTo)
	server := &http.Server{
		ReadHeaderTimeout: callTimeout, BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog: slog.NewLogLogger(n.Log.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			caller := r.TLS.PeerCertificates[0].Subject.CommonName
			if r.URL.Path == nodePrefix+"/report" {
				reporting(w, r)
			} else if _, isMember := n.member(caller); isMember {
				mux.ServeHTTP(w, r)
			} else {
				http.Error(w, caller+" is not a member of its cluster", http.StatusForbidden)
			}
		}),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	_ = server.Serve(n.network.http) // It ends only by being closed.
}
