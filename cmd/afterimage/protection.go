package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func protectionFlags(command *cobra.Command) func() api.Protection {
	var sync, grace string
	var automatic bool
	flags := command.Flags()
	flags.StringVar(&sync, "sync", "",
		"how long commits wait for the mirror: off, a `duration` such as 5s, or strict for as long as it takes")
	flags.BoolVar(&automatic, "auto-failover", false,
		"promote a standby when the source is lost, once; needs --sync strict; --auto-failover=false disarms it")
	flags.StringVar(&grace, "failover-grace", "",
		"the `duration` for which the source may be gone before --auto-failover acts (default 6s)")
	return func() api.Protection {
		return api.Protection{
			Sync: ifGiven(command, "sync", &sync), AutoFailover: ifGiven(command, "auto-failover", &automatic),
			FailoverGrace: ifGiven(command, "failover-grace", &grace),
		}
	}
}

// confirmStrict says what it costs. It asks only a person, as a script has had the manual.
func confirmStrict(sure *confirmation, settings api.SourceSettings) error {
	if settings.Sync == nil {
		return nil
	}
	if mode, _ := engine.ParseSync(*settings.Sync); !mode.Strict { // The mirror says what is wrong with it.
		return nil
	}
	fmt.Fprintln(os.Stderr, api.StrictCost)
	if !sure.asks() {
		return nil
	}
	return sure.ask("Turn it on?")
}

// explainProtection is for settings that the mirror has accepted.
func explainProtection(given api.Protection) {
	if given.Sync != nil {
		if mode, _ := engine.ParseSync(*given.Sync); !mode.On() {
			fmt.Fprintln(os.Stderr, "If the servers' settings files turn semi-sync on for --sync, take that out.")
		}
	}
	if given.AutoFailover != nil && *given.AutoFailover {
		fmt.Fprintln(os.Stderr, "While it is armed, a MySQL source whose commits have waited 5 s for the mirror goes "+
			"offline for applications, also for their reads, until a mirror answers.")
	}
}
