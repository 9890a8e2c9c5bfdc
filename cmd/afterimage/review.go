package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/review"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newReviewCommand() *cobra.Command {
	var request review.Request
	var transactions []string
	command := report("review", "Mark a transaction as reviewed; `audit search --unreviewed` lists the rest",
		func(ctx context.Context, client api.Client, _ []string) (review.Receipt, error) {
			if request.Transaction = strings.Join(transactions, ","); strings.Contains(request.Transaction, ",") {
				return review.Receipt{}, usageError(errors.New("--transaction: give one, and review each by itself"))
			}
			if err := request.Check(); err != nil {
				return review.Receipt{}, usageError(err)
			}
			return client.Review(ctx, request)
		}, func(r review.Receipt) error {
			_, err := fmt.Println(trail.Harmless(fmt.Sprintf("%s %s: %s", r.Source, r.Position, r.Review)))
			return err
		})
	flags := command.Flags()
	flags.StringVar(&request.Source, "source", "", "its `source`, if there are several")
	flags.StringArrayVar(&transactions, "transaction", nil, "the `position` at which it begins")
	flags.StringVar(&request.Ticket, "ticket", "", "the `ticket` that it was done under")
	flags.StringVar(&request.Comment, "comment", "", "a `text`, which stays on the record where no mask reaches it")
	return command
}
