package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"

	"github.com/afterimage-db/afterimage/internal/mysql/setup"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// setupJob is the part of a set-up that changes things.
type setupJob struct {
	client api.Client
	// servers has the source, and then any standby.
	servers []*setup.Server
	folder  *setupFolder
	mirrors []string
	// added is the source's name, once the mirror has it.
	added string
}

func (j *setupJob) run(ctx context.Context, result *setupResult) error {
	for _, server := range j.servers {
		if err := server.MakeAccounts(ctx, result.Hosts); err != nil {
			return err
		}
	}
	plan := result.Schedule
	request := api.NewSource{Name: result.Name}
	request.Upkeep = api.Upkeep{
		SnapshotEvery: &plan.SnapshotEvery, VerifyEvery: &plan.VerifyEvery, DrillEvery: &plan.DrillEvery,
		Retain: &plan.Retain,
	}
	if _, _, err := net.SplitHostPort(j.servers[0].Addr()); err == nil { // A socket has no host.
		request.Address = j.servers[0].Addr()
	}
	if len(j.servers) > 1 {
		request.Standby = &j.servers[1].ApplierDSN
	}
	added, err := j.client.AddSource(ctx, request)
	if err != nil {
		return err
	}
	j.added = added.Name
	if request.Standby != nil && added.Apply == "" {
		printWarning("from the mirror, " + added.ApplyReason + "; the mirror keeps trying")
	}
	for _, warning := range added.Warnings {
		printWarning(warning)
	}
	for i, name := range fileNames(j.servers) {
		server := j.servers[i]
		if err := server.PrepareNaming(ctx); err != nil {
			printWarning("short connections will have no account until this has succeeded on " + err.Error())
		}
		files, err := j.folder.write(name, server, j.addressesFor(ctx, server, added.Listen), added.JoinToken)
		if err != nil {
			return err
		}
		result.Servers = append(result.Servers, files)
	}
	return nil
}

func (j *setupJob) takeBack(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), takeBackTime)
	defer cancel()
	problems := []error{j.folder.remove()}
	if j.added != "" {
		problems = append(problems, j.client.RemoveSource(ctx, j.added))
	}
	for _, server := range j.servers {
		problems = append(problems, server.DropAccounts(ctx))
	}
	if err := errors.Join(problems...); err != nil {
		return fmt.Errorf("not all of the set-up could be taken back: %w", err)
	}
	return nil
}

// addressesFor returns where the agent beside a server finds the mirror, or each node.
func (j *setupJob) addressesFor(ctx context.Context, server *setup.Server, listen string) (addresses []string) {
	if len(j.mirrors) > 0 {
		return j.mirrors
	}
	nodes, _ := j.client.Cluster(ctx) // A single mirror refuses.
	for _, node := range nodes.Members {
		if node.Agents != "" {
			addresses = append(addresses, node.Agents)
		}
	}
	ours := routeTo(ctx, server.Addr())
	if host, port, _ := net.SplitHostPort(listen); len(addresses) == 0 && net.ParseIP(host).IsUnspecified() {
		mirror, _ := url.Parse(j.client.URL) // The client has called it.
		if host = mirror.Hostname(); isLoopback(host) {
			host = ours
		}
		addresses = []string{net.JoinHostPort(host, port)}
	} else if len(addresses) == 0 {
		addresses = []string{listen}
	}
	if host, _, _ := net.SplitHostPort(addresses[0]); isLoopback(host) && !isLoopback(ours) {
		printWarning(fmt.Sprintf("the mirror takes agents at %s alone, so one on the host of %s may not reach it; "+
			"give the mirror --listen 0.0.0.0:7070, and correct `mirror` in that agent's settings", addresses[0],
			server.Addr()))
	}
	return addresses
}

// routeTo returns this host's own address on the way to a server. No packet is sent.
func routeTo(ctx context.Context, address string) string {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", address)
	if err != nil {
		return "127.0.0.1" // It is a socket.
	}
	defer conn.Close()
	host, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	return host
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
