package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/doctor"
	"github.com/afterimage-db/afterimage/internal/mysql/setup"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// takeBackTime bounds the undoing of a set-up that has failed or been cancelled.
const takeBackTime = 30 * time.Second

type setupFlags struct {
	sourceAdmin, standbyAdmin, output string
	hosts, mirrors                    []string
	schedule                          schedule
}

// schedule has ages, as they were typed.
type schedule struct {
	SnapshotEvery string `json:"snapshot_every"`
	VerifyEvery   string `json:"verify_every"`
	DrillEvery    string `json:"drill_every"`
	Retain        string `json:"retain"`
}

// setupResult holds no secret: those are in the files that it names.
type setupResult struct {
	Name     string   `json:"name"`
	Schedule schedule `json:"schedule"`
	// Hosts are those from which the accounts may log in.
	Hosts []string `json:"account_hosts"`
	// Servers has the source, and then any standby.
	Servers []serverFiles  `json:"servers"`
	Hints   checkup.Report `json:"hints"`
}

func newSetupCommand() *cobra.Command {
	var f setupFlags
	command := report("setup NAME", "Make the accounts on a source and its standby, and register them with a schedule",
		func(ctx context.Context, client api.Client, args []string) (setupResult, error) {
			return f.run(ctx, client, args[0])
		}, showSetup)
	command.Long = command.Short +
		".\n\nIt logs in to each server once as an administrator, and keeps neither login. " +
		"If anything fails, it takes back what it has done.\n" +
		"It writes the settings of each server's agent to a new folder; start the agents with those."
	command.Example = "  afterimage setup shop --source-admin root@db1 --standby-admin root@db2"
	command.PreRunE = func(*cobra.Command, []string) error { return required(command, "source-admin") }
	secretFlag(command, &f.sourceAdmin, "source-admin",
		"an administrator's `login` on the source: USER@HOST[:PORT], which asks for the password, or a DSN")
	secretFlag(command, &f.standbyAdmin, "standby-admin",
		"the same `login` on an empty server; without it, only archive and trail are kept")
	flags := command.Flags()
	flags.StringSliceVar(&f.hosts, "account-host", []string{setup.AnyHost},
		"`hosts` from which the new accounts may log in, such as 10.0.0.%; they must cover the mirror and the agents")
	flags.StringSliceVar(&f.mirrors, "mirror", nil,
		"the `address` at which agents reach the mirror, or each node (default: ask the mirror)")
	flags.StringVar(&f.output, "output", "", "new `folder` for the agents' settings (default: NAME)")
	flags.StringVar(&f.schedule.SnapshotEvery, "snapshot-every", "1d",
		"take a snapshot at this `interval`; 0 for never")
	flags.StringVar(&f.schedule.VerifyEvery, "verify-every", "1d",
		"compare source and standby at this `interval`; 0 for never")
	flags.StringVar(&f.schedule.DrillEvery, "drill-every", "1d", "run a drill at this `interval`; 0 for never")
	flags.StringVar(&f.schedule.Retain, "retain", "14d", "keep what a restore to this `age` needs; 0 keeps all")
	return awaitingMirror(command)
}

// run makes every check that it can before it changes anything.
func (f *setupFlags) run(ctx context.Context, client api.Client, name string) (result setupResult, err error) {
	result = setupResult{Name: name, Schedule: f.schedule}
	if f.standbyAdmin == "" {
		result.Schedule.VerifyEvery, result.Schedule.DrillEvery = "0", "0"
	}
	if err := errors.Join(control.CheckName(name), f.check()); err != nil {
		return result, usageError(err)
	}
	if err := checkNewSource(ctx, client, name); err != nil {
		return result, err
	}
	admins, err := f.admins()
	if err != nil {
		return result, usageError(err)
	}
	var servers []*setup.Server
	for _, admin := range admins {
		server, err := setup.Open(ctx, admin)
		if err != nil {
			return result, err
		}
		defer server.Close()
		servers = append(servers, server)
	}
	if result.Hints = examinePair(ctx, admins); result.Hints.Faulty() {
		showCheckup(os.Stderr, result.Hints)
		return result, exitError{exitFound, errors.New("nothing was changed; mend each FAIL, and run this again")}
	}
	if result.Hosts, err = setup.Hosts(ctx, servers, f.hosts); err != nil {
		return result, err
	}
	folder, err := newSetupFolder(cmp.Or(f.output, name))
	if err != nil {
		return result, err
	}
	job := setupJob{client: client, servers: servers, folder: folder, mirrors: f.mirrors}
	if err := job.run(ctx, &result); err != nil {
		return result, errors.Join(err, job.takeBack(ctx))
	}
	return result, nil
}

func (f *setupFlags) check() error {
	var problems []error
	for _, age := range [][2]string{
		{"snapshot-every", f.schedule.SnapshotEvery}, {"verify-every", f.schedule.VerifyEvery},
		{"drill-every", f.schedule.DrillEvery},
	} {
		if _, err := when.Interval(age[1]); err != nil {
			problems = append(problems, fmt.Errorf("--%s: %w", age[0], err))
		}
	}
	if _, err := when.Keeping(f.schedule.Retain); err != nil {
		problems = append(problems, fmt.Errorf("--retain: %w", err))
	}
	for i := range f.hosts {
		f.hosts[i] = strings.ToLower(strings.TrimSpace(f.hosts[i]))
	}
	if len(f.hosts) == 0 || slices.Contains(f.hosts, "") {
		problems = append(problems, errors.New("--account-host is empty; name a host, or a pattern such as 10.0.0.%"))
	}
	for i := range f.mirrors {
		f.mirrors[i] = strings.TrimSpace(f.mirrors[i])
		if _, _, err := net.SplitHostPort(f.mirrors[i]); err != nil {
			problems = append(problems,
				fmt.Errorf("--mirror: %q is not host:port, such as mirror.example.com:7070", f.mirrors[i]))
		}
	}
	return errors.Join(problems...)
}

func checkNewSource(ctx context.Context, client api.Client, name string) error {
	me, err := client.Me(ctx)
	if err != nil {
		return err
	}
	if me.Role != access.Admin {
		return fmt.Errorf("only an admin may add a source, and %s has the role %s", me.Name, me.Role)
	}
	status, err := client.Status(ctx)
	if slices.ContainsFunc(status.Sources, func(s api.SourceStatus) bool { return s.Name == name }) {
		return fmt.Errorf("the mirror has a source called %s already; choose another name, "+
			"or change that one with `afterimage source set`", name)
	}
	return err
}

// admins returns the login of the source, and then that of any standby.
func (f *setupFlags) admins() (admins []dbconn.DSN, err error) {
	for _, given := range [][2]string{{"--source-admin", f.sourceAdmin}, {"--standby-admin", f.standbyAdmin}} {
		if given[1] == "" {
			continue
		}
		admin, err := readAdmin(strings.TrimSpace(given[1]))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", given[0], err)
		}
		admins = append(admins, admin)
	}
	return admins, nil
}

// shortLogin is USER@HOST[:PORT], with any options.
var shortLogin = regexp.MustCompile(`^[^:@/]+@[^@/()?]+(\?.*)?$`)

// readAdmin asks for a password that is missing, so that it need not stand in the shell's history.
func readAdmin(text string) (dbconn.DSN, error) {
	if shortLogin.MatchString(text) {
		text = "mysql://" + text
	} else if !strings.Contains(text, "/") {
		return dbconn.DSN{}, errors.New("write USER@HOST or USER@HOST:PORT, or a DSN such as " +
			"user:password@tcp(host:3306)/")
	}
	admin, err := dbconn.CheckDSN(text)
	if err != nil || admin.Login().Password != "" || !term.IsTerminal(int(os.Stdin.Fd())) {
		return admin, err
	}
	fmt.Fprintf(os.Stderr, "Password of %s: ", admin)
	password, err := term.ReadPassword(int(os.Stdin.Fd()))
	fmt.Fprintln(os.Stderr)
	return admin.WithPassword(string(password)), err
}

// examinePair returns doctor's faults and hints on the servers themselves.
func examinePair(ctx context.Context, admins []dbconn.DSN) (report checkup.Report) {
	agent := doctor.Agent{Source: &capture.Source{DSN: admins[0]}, Elsewhere: true}
	defer agent.Source.Close()
	source := doctor.Source(ctx, agent)
	parts := []checkup.Part{source.Part}
	for _, standby := range admins[1:] {
		parts = append(parts, doctor.Standby(ctx, standby, doctor.Pairing{Source: source}).Part)
	}
	for _, part := range parts {
		part.Findings = slices.DeleteFunc(part.Findings, func(f checkup.Finding) bool { return f.Level == checkup.OK })
		if len(part.Findings) > 0 {
			report.Parts = append(report.Parts, part)
		}
	}
	return report
}

func showSetup(r setupResult) error {
	if len(r.Hints.Parts) > 0 {
		showCheckup(os.Stdout, r.Hints)
		fmt.Println()
	}
	for _, s := range r.Servers {
		fmt.Printf("%s: made the accounts %s and %s, for %s\n", s.Server, setup.AgentUser, setup.ApplierUser,
			strings.Join(r.Hosts, ", "))
	}
	fmt.Printf("%s: added; %s\n\nThese files hold passwords:\n", r.Name, r.Schedule)
	var rows [][]string
	for _, s := range r.Servers {
		rows = append(rows, []string{"  " + s.Agent, "the settings of the agent on " + s.Server},
			[]string{"  " + s.Applier, "for --standby-file, to make " + s.Server + " the standby after a failover"})
	}
	if err := printTable(os.Stdout, rows); err != nil {
		return err
	}
	_, err := fmt.Printf("\nNext: start an agent with its settings on each server's host, "+
		"and run `afterimage wait %s`.\n"+
		"If the mirror has a data key, as a packaged one has in /etc/afterimage/keys, "+
		"keep a copy on another host.\n", r.Name)
	return err
}

func (s schedule) String() string {
	every := func(age string) string {
		if length, _ := when.Age(age); length == 0 {
			return "never"
		}
		return "every " + age
	}
	kept := "for " + s.Retain
	if length, _ := when.Age(s.Retain); length == 0 {
		kept = "for good"
	}
	return fmt.Sprintf("snapshot %s, verify %s, drill %s; the log is kept %s", every(s.SnapshotEvery),
		every(s.VerifyEvery), every(s.DrillEvery), kept)
}
