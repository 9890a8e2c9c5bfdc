package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/afterimage-db/afterimage/internal/base/userfile"
	"github.com/afterimage-db/afterimage/internal/base/yamlfile"
)

const fileSuffix = "-file"

// secretFlag defines --NAME and --NAME-file. Giving either at one level hides both at the levels below.
func secretFlag(command *cobra.Command, value *string, name, usage string) {
	command.Flags().StringVar(value, name, "", usage)
	command.Flags().String(name+fileSuffix, "", "read --"+name+" from this `file`")
}

const typedOnlyAnnotation = "typed-only"

// typedOnly keeps flags from being filled in from the environment or --config.
func typedOnly(command *cobra.Command, names ...string) {
	for _, name := range names {
		command.Flag(name).Annotations = map[string][]string{typedOnlyAnnotation: {"true"}}
	}
}

// loadSettings fills in the flags that were not given: from the environment, and then from --config.
func loadSettings(command *cobra.Command) error {
	flags := command.Flags()
	err := fillFlags(flags, func(name string) setting {
		variable := "AFTERIMAGE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		if value := os.Getenv(variable); value != "" {
			return setting{place: variable, values: []string{value}}
		}
		return setting{}
	})
	if path, _ := flags.GetString("config"); err == nil && path != "" {
		var settings map[string]setting
		settings, err = readSettings(path, flagNames(command.Root()))
		if err == nil {
			err = fillFlags(flags, func(name string) setting { return settings[name] })
		}
	}
	if err != nil {
		return err
	}
	awaitMirror(command) // It may have yet to write the token's file.
	return readSecretFiles(flags)
}

// setting is a flag's values, and where they were found.
type setting struct {
	place  string
	values []string
}

func fillFlags(flags *pflag.FlagSet, find func(name string) setting) (err error) {
	var open []*pflag.Flag
	flags.VisitAll(func(flag *pflag.Flag) {
		secret := strings.TrimSuffix(flag.Name, fileSuffix)
		if !flags.Changed(secret) && !flags.Changed(secret+fileSuffix) && flag.Name != "help" &&
			flag.Name != "version" && flag.Annotations[typedOnlyAnnotation] == nil {
			open = append(open, flag)
		}
	})
	for _, flag := range open {
		found := find(flag.Name)
		if _, many := flag.Value.(pflag.SliceValue); len(found.values) > 1 && !many {
			return fmt.Errorf("%s: %s takes one value, and not a list", found.place, flag.Name)
		}
		for _, value := range found.values {
			if err := flags.Set(flag.Name, value); err != nil {
				return fmt.Errorf("%s: %w", found.place, err)
			}
		}
	}
	return nil
}

// refuseEmpty has a command fail if one of some flags is given with no text.
func refuseEmpty(command *cobra.Command, names ...string) {
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		for _, name := range names {
			if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
				return usageError(fmt.Errorf("--%s is empty; give its path, or leave the flag out", name))
			}
		}
		return run(command, args)
	}
}

func readSecretFiles(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		name, isFile := strings.CutSuffix(flag.Name, fileSuffix)
		if !isFile || err != nil {
			return
		}
		if flags.Changed(name) {
			err = fmt.Errorf("give --%s or --%s, and not both", name, flag.Name)
			return
		}
		var content []byte
		if content, err = userfile.ReadText(flag.Value.String(), userfile.Secret); err != nil {
			err = fmt.Errorf("--%s: %w", flag.Name, err)
		} else {
			content = bytes.TrimSpace(content)
			if len(content) == 0 {
				err = fmt.Errorf("--%s: %s is empty", flag.Name, flag.Value)
			} else {
				secret := flags.Lookup(name)
				secret.Changed, err = true, secret.Value.Set(string(content))
			}
		}
	})
	return err
}

// readSettings accepts the flags of every command, so that one file can serve them all.
func readSettings(path string, known []string) (map[string]setting, error) {
	documents, err := yamlfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	settings := map[string]setting{}
	for _, document := range documents {
		entries, err := document.Entries()
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			name, found := strings.ReplaceAll(entry.Key, "_", "-"), setting{place: entry.Place()}
			if !slices.Contains(known, name) {
				return nil, entry.Errorf("there is no setting %q; settings are named like the flags in --help",
					entry.Key)
			}
			if earlier, twice := settings[name]; twice {
				return nil, entry.Errorf("%s has been set before, in %s", name, earlier.place)
			}
			if found.values, err = entry.Values(); err != nil {
				return nil, err
			}
			settings[name] = found
		}
	}
	return settings, nil
}

func flagNames(command *cobra.Command) (names []string) {
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	for _, child := range command.Commands() {
		names = append(names, flagNames(child)...)
	}
	return names
}

// required names the first of the flags that has no value.
func required(command *cobra.Command, names ...string) error {
	for _, name := range names {
		if value := command.Flag(name).Value.String(); value == "" || value == "[]" {
			return usageError(fmt.Errorf("--%s is required; see `%s --help`", name, command.CommandPath()))
		}
	}
	return nil
}
