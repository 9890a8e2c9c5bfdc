package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/userfile"
	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

const (
	defaultURL        = "http://127.0.0.1:7080"
	packagedTokenFile = "/var/lib/afterimage/admin.token"
)

// packagedToken lets root on a packaged mirror's own host run commands with no settings.
func packagedToken() string {
	content, _ := userfile.ReadText(packagedTokenFile, userfile.Secret) // Others are told that they lack a token.
	return string(content)
}

const (
	awaitsMirrorAnnotation = "awaits-mirror"
	// mirrorStartTime is how long a mirror may take to start, or a new cluster to elect a leader.
	mirrorStartTime = 15 * time.Second
)

// awaitingMirror marks a command that is run right after the mirror has been started.
func awaitingMirror(command *cobra.Command) *cobra.Command {
	command.Annotations = map[string]string{awaitsMirrorAnnotation: "true"}
	return command
}

// awaitMirror gives the mirror of such a command some time. What is wrong after that, the command's own call reports.
func awaitMirror(command *cobra.Command) {
	if command.Annotations[awaitsMirrorAnnotation] == "" {
		return
	}
	client, err := api.NewClient(command.Flag("url").Value.String(), "", command.Flag("ca-cert").Value.String())
	if err != nil {
		return
	}
	patience := mirrorStartTime
	if flag := command.Flag("timeout"); flag != nil {
		timeout, _ := when.Age(flag.Value.String())
		patience = min(patience, timeout)
	}
	ctx, cancel := context.WithTimeout(command.Context(), patience)
	defer cancel()
	note := time.AfterFunc(mirrorStartTime/3, func() { printNote("waiting for the mirror at " + client.URL) })
	defer note.Stop()
	for {
		stage := client.Startup(ctx)
		// A node that is not ready holds a request by itself, but it has yet to write admin.token.
		if stage == api.Started || stage == api.NotReady && hasToken(command) {
			return
		}
		retry.Pause(ctx, 50*time.Millisecond)
	}
}

func hasToken(command *cobra.Command) bool {
	_, err := os.Stat(cmp.Or(command.Flag("token"+fileSuffix).Value.String(), packagedTokenFile))
	return err == nil || command.Flag("token").Changed
}

// clientAction is an action that calls the mirror's API.
func clientAction(
	use, short string, run func(ctx context.Context, client api.Client, args []string) error,
) *cobra.Command {
	var address, token, authority string
	command := action(use, short, func(ctx context.Context, args []string) error {
		if token == "" && address == defaultURL {
			token = packagedToken()
		}
		client, err := api.NewClient(address, token, authority)
		if err != nil {
			return usageError(fmt.Errorf("AFTERIMAGE_URL or --url, and --ca-cert: %w", err))
		}
		return run(ctx, client, args)
	})
	command.Flags().StringVar(&address, "url", defaultURL, "the mirror's HTTP address")
	secretFlag(command, &token, "token",
		"API token: your own, or the one in the mirror's admin.token "+
			"(default: "+packagedTokenFile+", if you may read it)")
	command.Flags().StringVar(&authority, "ca-cert", "",
		"PEM `file` of the authority behind the mirror's HTTPS certificate, if the system does not know it")
	return command
}

// report is a clientAction with a result, which --json prints in place of show.
func report[T any](
	use, short string, fetch func(context.Context, api.Client, []string) (T, error), show func(T) error,
) *cobra.Command {
	var asJSON bool
	command := clientAction(use, short, func(ctx context.Context, client api.Client, args []string) error {
		result, err := fetch(ctx, client, args)
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(result)
		}
		return show(result)
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// confirmation asks before a command destroys something.
type confirmation struct{ given bool }

func (c *confirmation) addFlag(command *cobra.Command) {
	command.Flags().BoolVar(&c.given, "yes", false, "do not ask first")
}

func (c *confirmation) ask(question string) error {
	if c.given {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usageError(fmt.Errorf("%s Pass --yes to confirm", question))
	}
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was done")
	}
	return nil
}

// asks reports whether a person will be asked.
func (c *confirmation) asks() bool { return !c.given && term.IsTerminal(int(os.Stdin.Fd())) }

// removeCommand asks first, with a warning that has %s for its one argument. Revision may be nil.
func removeCommand(use, short, warning string, revision revisionReader,
	remove func(api.Client, context.Context, string) error) *cobra.Command {
	var sure confirmation
	command := report(use, short, func(ctx context.Context, client api.Client, args []string) (removal, error) {
		ctx, err := sure.askAbout(ctx, client, args[0], revision, warning)
		if err != nil {
			return removal{}, err
		}
		return removal{args[0]}, remove(client, ctx, args[0])
	}, showRemoval)
	sure.addFlag(command)
	return command
}

type removal struct {
	Removed string `json:"removed"`
}

func showRemoval(r removal) error {
	_, err := fmt.Printf("%s: removed\n", r.Removed)
	return err
}
