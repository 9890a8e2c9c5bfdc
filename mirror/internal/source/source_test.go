package source_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

func TestASourceExistsOnlyForThoseWhoMaySeeIt(t *testing.T) {
	s := sourcetest.Open(t)
	set := sourcetest.SetOf(s, "part")
	ann := sourcetest.As(t, s.Shared, access.User{Name: "ann", Role: access.Auditor, Sources: []string{"other"}})
	if _, _, _, err := set.Use(ann, "shop"); !errors.Is(err, refusal.NotFound) || len(set.Visible(ann)) > 0 {
		t.Errorf("a limited auditor gets %v, and sees %v", err, set.Visible(ann))
	}
	part, _, release, err := set.Use(sourcetest.As(t, s.Shared, access.User{Name: "bob", Role: access.Auditor}), "shop")
	sourcetest.Check(t, err)
	release()
	if part != "part" {
		t.Errorf("got the part %q", part)
	}
}

func TestNoCommandRunsDuringAFailoverButItsRollBack(t *testing.T) {
	s, began := sourcetest.Open(t), time.Now()
	for _, c := range []struct {
		step control.Step
		want error
	}{{control.StepDrain, refusal.Conflict}, {control.StepRollBack, nil}, {control.StepRolledBack, nil}} {
		f := control.Failover{Source: s.Name, Began: began, Step: c.step}
		f.Receipt.Failures = []string{"a test"}
		sourcetest.Check(t, s.Control.Apply(control.Command{Failover: &f}))
		ran := false
		err := s.Commands.InTurn(t.Context(), func() error {
			ran = true
			return nil
		})
		if !errors.Is(err, c.want) || ran != (c.want == nil) {
			t.Errorf("at %s: ran is %t, with %v", c.step, ran, err)
		}
	}
}

func TestAChangeOfSettingsIsOnTheRecordWithoutItsPassword(t *testing.T) {
	s := sourcetest.Open(t)
	before := s.BareStatus()
	sourcetest.SetStandby(t, s, control.Standby{Name: control.DefaultStandby, DSN: "app:hunter2@tcp(db2:3306)/"})
	sourcetest.SetStandby(t, s, control.Standby{Name: "far", DSN: "app:hunter2@tcp(db3:3306)/"})
	record := fmt.Sprintf("%+v", s.Control.State().Actions)
	if strings.Contains(record, "hunter2") || !strings.Contains(record, "app@db2:3306") ||
		!strings.Contains(record, "far: standby app@db3:3306") {
		t.Errorf("the record is %s", record)
	}
	if err := s.CheckShown(api.WithShown(t.Context(), before.Revision)); !errors.Is(err, refusal.Outdated) {
		t.Errorf("an action from before the change gets %v", err)
	}
}

func TestAnOpenTransactionIsInNoCommittedFile(t *testing.T) {
	s, log := sourcetest.Open(t), binlogtest.New(true).Insert(1)
	committed := sourcetest.At(log.Size())
	sourcetest.Ship(t, s, log.GTID().Query("BEGIN").Row(2))
	if files := s.CommittedFiles(); len(files) != 1 || files[0].End != committed {
		t.Errorf("want one file that ends at %s, got %+v", committed, files)
	}
}

func TestATargetIsNeededOnlyAmongSeveralStandbys(t *testing.T) {
	s := sourcetest.Open(t)
	want := func(target, name string, kind error) {
		t.Helper()
		picked, err := s.PickStandby(target)
		if !errors.Is(err, kind) || err == nil && picked.Name != name {
			t.Errorf("among %v, %q picks %+v, with %v", s.StandbyNames(), target, picked, err)
		}
	}
	want("", control.DefaultStandby, nil)
	want(control.DefaultStandby, "", refusal.NotFound)
	sourcetest.SetStandby(t, s, control.Standby{Name: "far", DSN: "app@tcp(db3)/"})
	want("", "far", nil)
	sourcetest.SetStandby(t, s, control.Standby{Name: control.DefaultStandby, DSN: "app@tcp(db2)/"})
	want("", "", refusal.Invalid)
	want(" far\r\n", "far", nil)
	want("Far", "", refusal.NotFound)
	if err := s.Standby("near").CheckAddress("other@tcp(DB3:3306)/"); !errors.Is(err, refusal.Conflict) {
		t.Errorf("the address of another standby gets %v", err)
	}
}

func TestANameThatIsUsedAgainHasNoVerification(t *testing.T) {
	s := sourcetest.Open(t)
	sourcetest.Ship(t, s, binlogtest.New(true).Insert(1))
	far := control.Standby{Name: "far", DSN: "app@tcp(db3)/"}
	sourcetest.SetStandby(t, s, far)
	verified := archive.Note{Verification: &archive.Verification{Position: s.Progress().Committed}}
	sourcetest.Check(t, s.Standby("far").Note(t.Context(), verified))
	if v := s.Standby("far").CurrentVerification(); v == nil || !v.Holds() {
		t.Fatalf("its verification is %+v", v)
	}
	sourcetest.Check(t, s.Commands.UpdateSettings(t.Context(), func(settings *control.Source) {
		settings.RemoveStandby("far")
	}))
	sourcetest.SetStandby(t, s, far)
	if v := s.Standby("far").CurrentVerification(); v != nil {
		t.Errorf("the next of its name has %+v", v)
	}
}

func TestAServerThatComesBackUnderAnotherNameIsDoubtedForASkip(t *testing.T) {
	s := sourcetest.Open(t)
	sourcetest.Ship(t, s, binlogtest.New(true).Insert(1))
	follow := func(name string) *source.Standby {
		sourcetest.SetStandby(t, s, control.Standby{Name: name, DSN: "app@tcp(" + name + ")/"})
		sourcetest.Check(t, s.Queue.StandbyCursor(name).Move(s.Progress().Committed))
		return s.Standby(name)
	}
	near, far := follow("near"), follow("far")
	sourcetest.Check(t, far.Note(t.Context(), archive.Note{Warning: true, Decision: &archive.Decision{Skip: true}}))
	sourcetest.Check(t, s.Commands.UpdateSettings(t.Context(), func(settings *control.Source) {
		settings.RemoveStandby("far")
	}))
	again := follow("again")
	if len(again.NoteWarnings()) != 1 || len(near.NoteWarnings()) != 0 {
		t.Errorf("the new one has %q, and the one that was there %q", again.NoteWarnings(), near.NoteWarnings())
	}
	sourcetest.Check(t, again.Note(t.Context(), archive.Note{Loaded: true}))
	if doubt := again.Doubt(); doubt != "" {
		t.Errorf("after a load, %s", doubt)
	}
}
