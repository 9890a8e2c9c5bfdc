package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newWaitCommand() *cobra.Command {
	var timeout, target string
	command := report("wait NAME",
		"Wait until all that the source has committed is archived, in the trail and on the standbys",
		func(ctx context.Context, client api.Client, args []string) (api.SourceStatus, error) {
			limit, err := when.Age(timeout)
			if err != nil {
				return api.SourceStatus{}, usageError(fmt.Errorf("--timeout: %w", err))
			}
			return showingProgress(ctx, client, args[0], []string{"snapshot", "load", "backfill"},
				func() (api.SourceStatus, error) { return client.Wait(ctx, args[0], target, limit) })
		}, func(status api.SourceStatus) error {
			_, err := fmt.Printf("%s: caught up at %s\n", status.Name,
				change.InEpoch(status.ArchivedEpoch, status.Archived))
			for _, s := range status.Standbys {
				held := s.Paused || !s.HeldUntil.IsZero()
				if err == nil && held && target == "" && len(status.Standbys) > 1 {
					_, err = fmt.Printf("The standby %s is paused or delayed, and stands at %s.\n", s.Name,
						change.InEpoch(s.AppliedEpoch, s.Applied))
				}
			}
			if err == nil && status.SourceDown {
				_, err = fmt.Println("That is the end of its log's files, but the source is down; " +
					"see `afterimage status`.")
			}
			return err
		})
	command.Flags().StringVar(&timeout, "timeout", "60s", "give up after this `duration`")
	targetFlag(command, &target, "without it, all, but not for what a pause or a delay holds back from some")
	return awaitingMirror(command)
}
