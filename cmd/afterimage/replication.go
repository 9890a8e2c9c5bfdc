package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newReplicationCommand() *cobra.Command {
	certificate := report("certificate", "Print the certificate that replicas are shown, for their SOURCE_SSL_CA",
		func(ctx context.Context, client api.Client, _ []string) (api.Certificate, error) {
			return client.ReplicationCertificate(ctx)
		}, func(certificate api.Certificate) error {
			_, err := fmt.Print(certificate.PEM)
			return err
		})
	return group("replication", "Serve native replicas from the mirror", certificate)
}

func describeReplica(r engine.Replica) string {
	by := "position"
	if r.ByGTID {
		by = "GTID"
	}
	return fmt.Sprintf("replica %s@%s (server_id %d), by %s, sent up to %s, %s behind", r.User, r.Host, r.ServerID, by,
		cmp.Or(r.Sent, "nothing yet"), describeSize(r.BehindBytes))
}
