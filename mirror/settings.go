package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/api"
	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/dbconn"
	"github.com/afterimage-db/afterimage/internal/when"
)

// probePatience keeps a standby that does not answer from holding up `source add`.
const probePatience = 3 * time.Second

// adjust checks the settings that were given, and takes them over.
func adjust(settings *control.Source, given api.SourceSettings) (err error) {
	if given.Standby != nil {
		if settings.Standby = *given.Standby; settings.Standby != "" {
			if _, err := dbconn.ParseDSN(settings.Standby); err != nil {
				return fmt.Errorf("--standby: %w", err)
			}
		}
	}
	if given.Apply != nil {
		switch mode := applier.Mode(*given.Apply); mode {
		case applier.Replay, applier.SQL:
			settings.Apply = string(mode)
		case "auto":
			settings.Apply = string(applier.Automatic)
		default:
			return fmt.Errorf("--apply: %q is not a mode; write replay, sql or auto", mode)
		}
	}
	if given.Delay != nil {
		if settings.Delay, err = when.Age(*given.Delay); err != nil {
			return fmt.Errorf("--delay: %w", err)
		}
	}
	return cmp.Or(adjustPatterns(&settings.Include, given.Include, "--include"), adjustPatterns(&settings.Exclude, given.Exclude, "--exclude"))
}

func adjustPatterns(patterns, given *[]string, flag string) error {
	if given == nil {
		return nil
	}
	// An empty pattern is how a command line spells an empty list.
	*patterns = slices.DeleteFunc(slices.Clone(*given), func(pattern string) bool { return pattern == "" })
	if _, err := change.ParsePatterns(*patterns); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

// probeStandby says which mode the applier is going to pick, if the choice is left to it.
func probeStandby(ctx context.Context, settings control.Source) (mode, reason string) {
	standby, err := dbconn.ParseDSN(settings.Standby)
	if err != nil || applier.Mode(settings.Apply) != applier.Automatic {
		return "", ""
	}
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	picked, reason, err := applier.Probe(ctx, standby)
	if err != nil {
		return "", fmt.Sprintf("the standby %s cannot be asked now (%v)", standby, err)
	}
	return string(picked), reason
}
