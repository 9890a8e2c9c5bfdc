package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const fileSuffix = "-file"

// secretFlag defines --NAME and --NAME-file. Giving either at one level hides both at the levels below.
func secretFlag(command *cobra.Command, value *string, name, usage string) {
	command.Flags().StringVar(value, name, "", usage)
	command.Flags().String(name+fileSuffix, "", "read --"+name+" from this `file`")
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
		if settings, err = readSettings(path, flagNames(command.Root())); err == nil {
			err = fillFlags(flags, func(name string) setting { return settings[name] })
		}
	}
	if err != nil {
		return err
	}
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
		if !flags.Changed(secret) && !flags.Changed(secret+fileSuffix) && flag.Name != "help" {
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
		if content, err = readText(flag.Value.String()); err != nil {
			err = fmt.Errorf("--%s: %w", flag.Name, err)
		} else if content = bytes.TrimSpace(content); len(content) == 0 {
			err = fmt.Errorf("--%s: %s is empty", flag.Name, flag.Value)
		} else {
			secret := flags.Lookup(name)
			secret.Changed, err = true, secret.Value.Set(string(content))
		}
	})
	return err
}

// readText reads a file as editors save it: with a byte-order mark or without, in any line ending.
func readText(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), err
}

// readSettings accepts the flags of every command, so that one file can serve them all.
func readSettings(path string, known []string) (map[string]setting, error) {
	content, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	file, err := parser.ParseBytes(content, 0)
	if err != nil {
		// The rest of the message quotes the file, which may hold a password.
		headline, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("%s is not valid YAML, at [line:column] %s", path, headline)
	}
	settings := map[string]setting{}
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		mapping, ok := document.Body.(*ast.MappingNode)
		if !ok {
			return nil, fmt.Errorf("%s, line %d: write one `name: value` on each line", path, document.Body.GetToken().Position.Line)
		}
		for _, entry := range mapping.Values {
			key := entry.Key.GetToken()
			name, found := strings.ReplaceAll(key.Value, "_", "-"), setting{place: fmt.Sprintf("%s, line %d", path, key.Position.Line)}
			if !slices.Contains(known, name) {
				return nil, fmt.Errorf("%s: there is no setting %q; settings are named like the flags in --help", found.place, key.Value)
			} else if earlier, twice := settings[name]; twice {
				return nil, fmt.Errorf("%s: %s has been set before, in %s", found.place, name, earlier.place)
			}
			if found.values, err = valuesOf(entry.Value); err != nil {
				return nil, fmt.Errorf("%s: %s %w", found.place, name, err)
			}
			settings[name] = found
		}
	}
	return settings, nil
}

// valuesOf takes scalars as they were typed, so that YAML does not make a number of 007.
func valuesOf(node ast.Node) (values []string, err error) {
	switch node := node.(type) {
	case *ast.NullNode:
		return nil, nil
	case *ast.LiteralNode:
		return []string{strings.TrimSpace(node.Value.Value)}, nil
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		return []string{node.GetToken().Value}, nil
	case *ast.SequenceNode:
		for _, item := range node.Values {
			more, err := valuesOf(item)
			if err != nil {
				return nil, err
			}
			values = append(values, more...)
		}
		return values, nil
	}
	return nil, errors.New("takes a value or a list of values; put a value in quotes if it begins with *, & or {")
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
