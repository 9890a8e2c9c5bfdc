package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// probeTimeout keeps a standby that does not answer from holding up `source add`.
const probeTimeout = 3 * time.Second

// adjust checks the settings that were given, and takes them over.
func adjust(sinks source.Sinks, settings *control.Source, given api.SourceSettings) error {
	standby := settings.Standby(control.DefaultStandby)
	if err := adjustStandby(sinks, &standby, given.OfStandby(), "--standby"); err != nil {
		return err
	}
	settings.SetStandby(standby)
	return cmp.Or(
		adjustProtection(settings, given.Protection),
		adjustAge(when.Keeping, &settings.Retain, given.Retain, "--retain"),
		adjustAge(when.Interval, &settings.SnapshotEvery, given.SnapshotEvery, "--snapshot-every"),
		adjustAge(when.Interval, &settings.VerifyEvery, given.VerifyEvery, "--verify-every"),
		adjustAge(when.Interval, &settings.DrillEvery, given.DrillEvery, "--drill-every"),
		adjustSize(&settings.VerifyRate, given.VerifyRate, "--verify-rate"),
		adjustSize(&settings.RetainSize, given.RetainSize, "--retain-size"))
}

// adjustProtection disarms a source that is no longer strict, so that one command lets its writes go on.
func adjustProtection(settings *control.Source, given api.Protection) (err error) {
	if given.Sync != nil {
		if settings.Sync, err = engine.ParseSync(*given.Sync); err != nil {
			return fmt.Errorf("--sync: %w", err)
		}
		settings.AutoFailover = settings.AutoFailover && settings.Sync.Strict
	}
	if given.AutoFailover != nil {
		settings.AutoFailover = *given.AutoFailover
	}
	if err := adjustAge(when.Age, &settings.FailoverGrace, given.FailoverGrace, "--failover-grace"); err != nil {
		return err
	}
	if grace := settings.FailoverGrace; grace > 0 && grace < time.Second {
		return fmt.Errorf("--failover-grace: %s is too short to tell a lost source from a busy one; give at least 1s",
			grace)
	}
	return nil
}

// adjustStandby is adjust for one standby. The flag is the one that has given its DSN.
func adjustStandby(sinks source.Sinks, settings *control.Standby, given api.StandbySettings, flag string) error {
	if given.DSN != nil {
		settings.DSN = *given.DSN
		if settings.DSN != "" {
			if err := sinks.Check(settings.DSN); err != nil {
				return fmt.Errorf("%s: %w", flag, err)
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
	return cmp.Or(
		adjustAge(when.Age, &settings.Delay, given.Delay, "--delay"),
		adjustPatterns(&settings.Include, given.Include, "--include"),
		adjustPatterns(&settings.Exclude, given.Exclude, "--exclude"))
}

func adjustAge(read func(string) (time.Duration, error), age *time.Duration, given *string, flag string) (err error) {
	if given == nil {
		return nil
	}
	if *age, err = read(*given); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

func adjustSize(size, given *int64, flag string) error {
	if given == nil {
		return nil
	}
	*size = *given
	if *size < 0 {
		return fmt.Errorf("%s: %d is less than 0, which is no limit", flag, *size)
	}
	return nil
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
func probeStandby(ctx context.Context, shared source.Shared, settings control.Standby) (mode, reason string) {
	if settings.DSN == "" || applier.Mode(settings.Apply) != applier.Automatic {
		return "", ""
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	picked, reason, err := shared.Sinks.Probe(ctx, settings.DSN)
	if err != nil {
		return "", fmt.Sprintf("the standby %s cannot be asked now (%v)", shared.DescribeDSN(settings.DSN), err)
	}
	return string(picked), reason
}
