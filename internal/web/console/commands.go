package console

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control"
)

// command is one that a message recommends.
type command struct {
	words []string
	flags url.Values
}

func parseCommand(text string) command {
	c, flag := command{flags: url.Values{}}, ""
	for _, word := range strings.Fields(text)[1:] {
		switch name, isFlag := strings.CutPrefix(word, "--"); {
		case isFlag:
			flag = name
			c.flags.Set(name, "true")
		case flag != "":
			c.flags.Set(flag, word)
			flag = ""
		default:
			c.words = append(c.words, word)
		}
	}
	return c
}

func (c command) word(index int) string {
	if index < len(c.words) {
		return c.words[index]
	}
	return ""
}

// sourcePage leads to a page of the source that one of the words names. NAME and the like stand for any.
func (c command) sourcePage(index int, name string) string {
	if source := c.word(index); control.CheckName(source) == nil && source != "NAME" && source != "SOURCE" {
		return pageOf(source, name, c.flags.Get("target"))
	}
	return "/recovery"
}

// place returns where the console does the same. It is zero if it does not.
func (c command) place(verb string) anchor {
	switch c.word(0) + " " + c.word(1) {
	case "source resume":
		return anchor{"Resume", "/"}
	case "source retry":
		return anchor{"Retry", c.sourcePage(2, "stopped")}
	case "source skip":
		return anchor{"Skip", c.sourcePage(2, "stopped")}
	case "source list":
		return anchor{"Overview", "/"}
	case "source set":
		return c.settingsPlace()
	case "source token":
		return anchor{"New join token", c.sourcePage(2, "settings")}
	case "source add", "user add", "user set", "user list", "user token":
		return anchor{"Administration", "/admin"}
	case "user grant", "user ungrant", "user grants":
		return anchor{"Grants", "/grants"}
	case "user me":
		return anchor{"Your account", "/account"}
	case "snapshot create":
		return anchor{"Take a snapshot", c.sourcePage(2, "")}
	case "audit search":
		return anchor{"Trail", address("/trail", c.flags)}
	case "audit show":
		return anchor{"As of", "/as-of"}
	case "audit verify", "audit seal":
		return anchor{"Seals", "/mirror#seals"}
	}
	return c.placeOfGroup(verb)
}

func (c command) placeOfGroup(verb string) anchor {
	switch c.word(0) {
	case "status":
		return anchor{"Overview", "/"}
	case "standby":
		return anchor{"Standbys", c.sourcePage(2, "standbys")}
	case "snapshot":
		return anchor{"Snapshots", c.sourcePage(2, "")}
	case "verify":
		return c.verificationPlace(verb)
	case "drill":
		if verb == "see" {
			return anchor{"Drills", c.sourcePage(1, "")}
		}
		return anchor{"Run a drill", c.sourcePage(1, "")}
	case "promote", "switchover":
		return anchor{"Failover", c.sourcePage(1, "failover")}
	case "restore":
		filledIn := filled(url.Values{"tables": c.flags["table"], "until": c.flags["until"]})
		return anchor{"Restore", address(c.sourcePage(1, "restore"), filledIn)}
	case "orphans":
		return anchor{"Orphans", address(c.sourcePage(1, "orphans"), filled(url.Values{"epoch": c.flags["epoch"]}))}
	case "profile", "receiver":
		return anchor{"Profiles", "/profiles"}
	case "window":
		return anchor{"Windows", "/windows"}
	case "dictionary":
		return anchor{"Schema", "/schema"}
	case "cluster":
		return anchor{"Mirror", "/mirror"}
	}
	return anchor{}
}

func (c command) verificationPlace(verb string) anchor {
	switch {
	case c.flags.Has("repair"):
		return anchor{"Repair", c.sourcePage(1, "")}
	case verb == "see":
		return anchor{"which rows differ", c.sourcePage(1, "differences")}
	}
	return anchor{"Verify", c.sourcePage(1, "")}
}

func (c command) settingsPlace() anchor {
	switch {
	case slices.ContainsFunc([]string{"standby", "delay", "apply", "include", "exclude"}, c.flags.Has):
		return anchor{"Standbys", c.sourcePage(2, "standbys")}
	case slices.ContainsFunc([]string{"sync", "auto-failover", "failover-grace"}, c.flags.Has):
		return anchor{"Protection", c.sourcePage(2, "protection")}
	}
	return anchor{"Settings", c.sourcePage(2, "settings")}
}

// values words what a command sets, as that would be lost with it.
func (c command) values() string {
	var set []string
	for _, name := range slices.Sorted(maps.Keys(c.flags)) {
		if value := c.flags.Get(name); c.word(1) == "set" && value != "DSN" && fieldLabels[name] != "" {
			set = append(set, strings.TrimSuffix(fieldLabels[name]+": "+value, ": true"))
		}
	}
	if len(set) == 0 {
		return ""
	}
	return " (" + strings.Join(set, ", ") + ")"
}

// commandPhrases words a command, and the verb before it, which may be empty.
func commandPhrases(verb, text string) []phrase {
	c := parseCommand(text)
	place, shown := c.place(verb), phrase{Text: text, Code: true}
	if place.Address == "" {
		return []phrase{{Text: strings.TrimLeft(verb+" ", " ")}, shown}
	}
	return []phrase{
		{Text: map[string]string{"run": "use ", "Run": "Use ", "see": "see "}[verb]},
		{Text: place.Text, Address: place.Address, Command: text}, {Text: c.values()},
	}
}
