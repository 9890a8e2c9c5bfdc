package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/doctor"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

type doctorFlags struct {
	agent              doctor.Agent
	dsn, standby, join string
	mirrors            []string
	grants, asJSON     bool
}

func newDoctorCommand() *cobra.Command {
	var f doctorFlags
	command := clientAction("doctor", "Check settings and privileges, and print what mends each finding",
		func(ctx context.Context, client api.Client, _ []string) error {
			if f.grants && (f.dsn == "") == (f.standby == "") {
				return usageError(errors.New("--grants is for one server; give --dsn or --standby"))
			}
			report, err := f.examine(ctx, client)
			switch {
			case err != nil:
				return err
			case f.grants:
				return showGrants(report.Parts[0])
			case f.asJSON:
				err = printJSON(report)
			default:
				showCheckup(os.Stdout, report)
			}
			if err == nil && report.Faulty() {
				return exitError{exitFound, errors.New("there are faults to mend")}
			}
			return err
		})
	command.Long = command.Short +
		".\n\nBefore the set-up, give it the agent's flags or its --config on the agent's host, and --standby.\n" +
		"With none of those, it asks the mirror, which looks at itself and its standbys, " +
		"and has each agent look at its source."
	flags := command.Flags()
	secretFlag(command, &f.dsn, "dsn", "the source's `DSN`, with the agent's account")
	secretFlag(command, &f.standby, "standby", "the standby's `DSN`, with the mirror's account")
	secretFlag(command, &f.join, "join", "the agent's join `token`")
	flags.StringSliceVar(&f.mirrors, "mirror", nil, "the mirror's `address` for agents, to check the way there")
	flags.StringVar(&f.agent.Capture, "capture", "", "as for the agent")
	flags.StringVar(&f.agent.Dir, "dir", "", "as for the agent")
	flags.StringVar(&f.agent.From, "from", "", "as for the agent")
	flags.StringVar(&f.agent.ConnectionLog, "connection-log", "", "as for the agent")
	flags.BoolVar(&f.grants, "grants", false,
		"print only the GRANT statements that the account lacks, for all features")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	return command
}

func (f *doctorFlags) examine(ctx context.Context, client api.Client) (report checkup.Report, err error) {
	if f.dsn+f.standby == "" && len(f.mirrors) == 0 {
		if client.Token == "" {
			return report, usageError(errors.New("name a server with --dsn or --standby, " +
				"or set AFTERIMAGE_TOKEN to have the mirror check all that it has"))
		}
		return client.Checkup(ctx)
	}
	var source *doctor.Server
	if f.dsn != "" {
		f.agent.Source = &capture.Source{}
		if f.agent.Source.DSN, err = dbconn.CheckDSN(f.dsn); err != nil {
			return report, usageError(fmt.Errorf("--dsn: %w", err))
		}
		defer f.agent.Source.Close()
		source = doctor.Source(ctx, f.agent)
		if f.agent.From != "" { // Only the mirror knows whether one has been taken since.
			source.Add(checkup.Advice, "snapshots", "a source that starts with --from gets no snapshot, and "+
				"without one "+checkup.WithoutSnapshot,
				"run `afterimage snapshot create NAME` once the agent is shipping")
		}
		report.Parts = append(report.Parts, source.Part)
	}
	if f.standby != "" {
		standby, err := dbconn.CheckDSN(f.standby)
		if err != nil {
			return report, usageError(fmt.Errorf("--standby: %w", err))
		}
		report.Parts = append(report.Parts,
			doctor.Standby(ctx, standby, doctor.Pairing{Source: source, Loaded: f.agent.From != ""}).Part)
	}
	for _, address := range f.mirrors {
		token, err := wire.ParseToken(f.join)
		if err != nil {
			return report, usageError(fmt.Errorf("--join: %w", err))
		}
		report.Parts = append(report.Parts, doctor.Link(ctx, address, token))
	}
	return report, nil
}

func showCheckup(out io.Writer, report checkup.Report) {
	marks := map[checkup.Level]string{checkup.OK: "ok", checkup.Advice: "hint", checkup.Fault: "FAIL"}
	for i, part := range report.Parts {
		fmt.Fprintf(out, "%s%s\n", strings.Repeat("\n", min(i, 1)), trail.Harmless(part.Subject))
		for _, f := range part.Findings {
			fmt.Fprintf(out, "  %-4s  %-10s  %s\n", marks[f.Level], f.Check, trail.Harmless(f.Text))
			if remedy := f.Remedy + f.Grant; remedy != "" {
				fmt.Fprintf(out, "%20s%s\n", "", trail.Harmless(remedy))
			}
		}
	}
}

// showGrants keeps them out of the server's log, where they would stop a standby that lacks the account.
func showGrants(part checkup.Part) error {
	statements := []string{"SET sql_log_bin = 0;"}
	for _, f := range part.Findings {
		if f.Check == "login" && f.Level == checkup.Fault {
			return fmt.Errorf("%s; %s", f.Text, f.Remedy)
		}
		if f.Grant != "" {
			statements = append(statements, f.Grant)
		}
	}
	_, err := fmt.Println(strings.Join(statements, "\n"))
	return err
}
