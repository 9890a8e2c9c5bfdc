package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/base/userfile"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newReceiverCommand() *cobra.Command {
	list := report("list", "List the hosts and folders that may receive rows",
		func(ctx context.Context, client api.Client, _ []string) (api.AllowedReceivers, error) {
			return client.AllowedReceivers(ctx)
		}, showReceivers)
	revoke := report("revoke PLACE", "Stop sending rows to a host or folder; its alerts wait",
		func(ctx context.Context, client api.Client, args []string) (api.RevokedReceiver, error) {
			return client.RevokeReceiver(ctx, args[0])
		}, func(r api.RevokedReceiver) error {
			for _, warning := range r.Warnings {
				printWarning(warning)
			}
			_, err := fmt.Printf("%s: revoked\n", r.Revoked)
			return err
		})
	return group("receiver", "Say where alerts may go", newReceiverAllowCommand(), list, revoke)
}

func newReceiverAllowCommand() *cobra.Command {
	var authority string
	command := report("allow PLACE", "Let HOST, HOST:PORT, *.DOMAIN or the mirror's /FOLDER receive rows",
		func(ctx context.Context, client api.Client, args []string) (api.AllowedReceiver, error) {
			allowance := receiver.Allowance{Place: args[0]}
			if authority != "" {
				text, err := userfile.ReadText(authority, userfile.Document)
				if err != nil {
					return api.AllowedReceiver{}, usageError(err)
				}
				allowance.Authority = string(text) + "\n" // An empty file must not pass for none.
			}
			allowance, err := allowance.Settle() // A key in the file stays here.
			if err != nil {
				return api.AllowedReceiver{}, usageError(err)
			}
			return client.AllowReceiver(ctx, allowance)
		}, func(a api.AllowedReceiver) error {
			_, err := fmt.Printf("%s: allowed\n", a.Place)
			return err
		})
	command.Flags().StringVar(&authority, "ca", "",
		"a PEM `file` of the authority that vouches for the host's certificate, in the place of the system's")
	return command
}

func showReceivers(list api.AllowedReceivers) error {
	if len(list.Allowed) == 0 {
		_, err := fmt.Println("Nothing may receive rows. An admin allows a host with: afterimage receiver allow HOST")
		return err
	}
	rows := [][]string{{"PLACE", "AUTHORITY"}}
	for _, a := range list.Allowed {
		rows = append(rows, []string{a.Place, cmp.Or(strings.Join(a.Authorities, "; "), "-")})
	}
	return printTable(os.Stdout, rows)
}
