package failover

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Completeness says what one standby is known to lack of its source. It asks no server.
type Completeness struct {
	source  *source.Source
	standby *pipeline.Standby
}

// CompletenessOf returns that of one of a source's standbys.
func CompletenessOf(s *source.Source, standby *pipeline.Standby) Completeness {
	return Completeness{s, standby}
}

// Faults returns the checks that keep the standby from counting as a whole and verified copy: those of a drill, and
// those on which a switchover refuses.
func (c Completeness) Faults() []checkup.Check {
	faults := c.shortfalls()
	if verification := c.checkVerification(); verification.Failed() {
		faults = append(faults, verification)
	}
	return faults
}

// checkFilters says whether the standby is meant to have all of the source.
func (c Completeness) checkFilters() checkup.Check {
	settings := c.standby.Settings()
	check := checkup.Check{Name: "completeness", Finding: "no filter keeps anything from the standby"}
	filter, _ := c.source.Archive.State().Filter()
	inSystem := slices.Concat(filter.Exclude, settings.Exclude)
	filter.Exclude = change.OutsideSystem(filter.Exclude)
	passedOver := c.standby.Noted().PassedOver()
	if filter.String() != "" {
		check.Finding = "the standby lacks what the agent leaves out: " + filter.String()
		check.Remedy = "run the agent without a filter, and load the standby anew"
	} else if len(settings.Include)+len(change.OutsideSystem(settings.Exclude)) > 0 {
		check.Finding = "the standby keeps only some tables"
		check.Remedy = fmt.Sprintf("clear --include and --exclude with `%s`, and load it anew", c.standby.Label().Set())
	} else if lifted := c.CheckLiftedFilter(); lifted.Failed() {
		check.Finding, check.Remedy = lifted.Finding, lifted.Remedy
	} else if len(passedOver) > 0 {
		check.Finding = "the standby lacks changes to " + strings.Join(passedOver, ", ")
		check.Remedy = fmt.Sprintf("run `afterimage verify %s --repair`", c.standby.Label().Target())
	} else if len(inSystem) > 0 {
		check.Finding = "filters leave out only tables of the system databases: " + strings.Join(inSystem, ", ")
	}
	return check
}

// shortfalls are the known reasons why the standby does not hold all that it has been through.
func (c Completeness) shortfalls() []checkup.Check {
	checks, v := []checkup.Check{c.checkFilters()}, c.standby.Noted().Verification
	repair := fmt.Sprintf("run `afterimage verify %s --repair`", c.standby.Label().Target())
	if v.Verification != nil && v.Verification.Differences > 0 && !c.standby.Noted().Loaded.After(v.Time) {
		checks = append(checks, checkup.Check{
			Finding: fmt.Sprintf("the last verification found %s",
				english.Plural(v.Verification.Differences, "difference", "")), Remedy: repair,
		})
	}
	since := slices.MaxFunc([]time.Time{v.Time, c.standby.Settings().Named}, time.Time.Compare)
	for _, skipped := range c.standby.Noted().SkipsSince(since) {
		finding := fmt.Sprintf("the standby has skipped the transaction at %s", skipped)
		checks = append(checks, checkup.Check{Finding: finding, Remedy: repair})
	}
	if doubt := c.standby.Doubt(); doubt != "" {
		checks = append(checks, checkup.Check{Finding: doubt, Remedy: repair})
	}
	if tables := c.standby.Noted().Numbered(); len(tables) > 0 {
		finding := "the standby may have numbered other rows than the source in " + strings.Join(tables, ", ")
		checks = append(checks, checkup.Check{Finding: finding, Remedy: repair})
	}
	if c.standby.Repairing.Load() || c.standby.InterruptedRepair() != nil {
		checks = append(checks, checkup.Check{
			Finding: "a repair of the standby was interrupted, so it may lack triggers or rows", Remedy: repair,
		})
	}
	return slices.DeleteFunc(checks, func(check checkup.Check) bool { return !check.Failed() })
}

func (c Completeness) checkVerification() checkup.Check {
	target := c.standby.Label().Target()
	check := checkup.Check{Name: "verification", Remedy: fmt.Sprintf("run `afterimage verify %s`", target)}
	v := c.standby.Noted().Verification
	if v.Verification == nil {
		check.Finding = "the standby has never been verified"
		return check
	}
	outdated := c.standby.VerificationOutdated(v)
	check.Finding = "the last one, of " + trail.Minute(v.Time)
	switch {
	case c.standby.ReplacedSince(v.Time):
		check.Finding += ", was of another standby"
	case v.Verification.Differences > 0:
		check.Finding, check.Remedy = fmt.Sprintf("%s, found %s", check.Finding,
			english.Plural(v.Verification.Differences, "difference", "")),
			fmt.Sprintf("run `afterimage verify %s --repair`", c.standby.Label().Target())
	case outdated != "":
		check.Finding += ", " + outdated
		if time.Since(v.Time) > source.StaleVerification {
			check.Remedy += ", and schedule it with --verify-every"
		}
	default:
		check.Finding, check.Remedy = check.Finding+", found no difference", ""
	}
	return check
}

// CheckLiftedFilter fails while the standby may lack what an earlier filter of the agent's left out.
func (c Completeness) CheckLiftedFilter() checkup.Check {
	lifted := c.standby.Noted().Lifted
	// What came before the epoch of a promotion was another standby's.
	if lifted == nil || lifted.Epoch < c.standby.LastPromotion().Epoch.Start.Epoch || !c.standby.Exists() {
		return checkup.Check{}
	}
	return checkup.Check{
		Finding: fmt.Sprintf("the standby may lack what the agent's earlier filter left out: %s", lifted.Filter),
		Remedy:  fmt.Sprintf("run `afterimage verify %s --repair`", c.standby.Label().Target()),
	}
}
