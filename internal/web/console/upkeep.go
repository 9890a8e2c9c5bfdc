package console

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/afterimage-db/afterimage/internal/base/bytesize"
	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// formerMark begins the name of a hidden field that has what another one showed.
const formerMark = "was-"

// setting is a field of the form for schedules and retention.
type setting struct {
	// Name is that of its flag.
	Name, Hint string
	// Former is what the page showed first. Only a Value that differs is sent, so that nobody's change is undone.
	Value, Former string
	Locked        bool
}

// Label is the one that messages name it by.
func (s setting) Label() string { return fieldLabels[s.Name] }

type upkeepForm []setting

// upkeepFormOf has the settings that are in force, or else what has been sent.
func upkeepFormOf(now api.UpkeepStatus, sent url.Values, caller access.Caller) upkeepForm {
	form := upkeepForm{
		{Name: "snapshot-every", Value: spellSeconds(now.SnapshotEverySeconds), Hint: "Such as 1d, or 0 for never."},
		{Name: "verify-every", Value: spellSeconds(now.VerifyEverySeconds), Hint: "Such as 7d, or 0 for never."},
		{Name: "drill-every", Value: spellSeconds(now.DrillEverySeconds), Hint: "Such as 1d, or 0 for never."},
		{Name: "verify-rate", Value: bytesize.Spell(now.VerifyRate),
			Hint: "Bytes a second from each server, such as 20MB, or 0 for no limit."},
		{Name: "retain", Value: spellSeconds(now.RetainSeconds),
			Hint: "How far back a restore reaches, such as 14d. With 0, all is kept. An admin decides."},
		{Name: "retain-size", Value: bytesize.Spell(now.RetainSize),
			Hint: "Log and snapshots together, such as 500GB, or 0 for no limit. An admin decides."},
	}
	for i := range form {
		s := &form[i]
		s.Former = s.Value
		s.Locked = !caller.May(access.Operate) || strings.HasPrefix(s.Name, "retain") && !caller.May(access.Administer)
		if sent.Has(s.Name) {
			s.Value = cmp.Or(strings.TrimSpace(sent.Get(s.Name)), "0")
			s.Former = cmp.Or(sent.Get(formerMark+s.Name), s.Former)
		}
	}
	return form
}

func spellSeconds(seconds float64) string {
	return when.Spell(time.Duration(seconds * float64(time.Second)).Round(time.Millisecond))
}

// changes leaves lengths of time for the mirror to read.
func (form upkeepForm) changes() (u api.Upkeep, _ error) {
	lengths := map[string]**string{
		"snapshot-every": &u.SnapshotEvery, "verify-every": &u.VerifyEvery, "drill-every": &u.DrillEvery,
		"retain": &u.Retain,
	}
	sizes := map[string]**int64{"verify-rate": &u.VerifyRate, "retain-size": &u.RetainSize}
	for _, s := range form {
		if s.Value == s.Former {
			continue
		}
		if length := lengths[s.Name]; length != nil {
			*length = new(s.Value)
			continue
		}
		size, err := bytesize.Parse(strings.TrimSuffix(s.Value, "/s"))
		if err != nil {
			return u, refusal.Invalid.Errorf("%s: %w", s.Label(), err)
		}
		*sizes[s.Name] = &size
	}
	return u, nil
}

// losses says what retention would drop after a change, and keeps now.
func losses(now api.UpkeepStatus, next api.Upkeep) (effects []string) {
	tighter := func(limit, former float64) bool { return limit > 0 && (former == 0 || limit < former) }
	if next.Retain != nil {
		if age, err := when.Keeping(*next.Retain); err == nil && tighter(age.Seconds(), now.RetainSeconds) {
			effects = append(effects, "Log files and snapshots that a restore to "+span(age.Seconds())+
				" ago does not need are deleted for good, from now on.")
		}
	}
	if size := next.RetainSize; size != nil && tighter(float64(*size), float64(now.RetainSize)) {
		effects = append(effects, "The oldest log files and snapshots are deleted for good, while they take over "+
			humanize.Bytes(uint64(*size))+".")
	}
	return effects
}
