package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/snapshot"
)

// checkArchive reads what a recovery of this source would: its newest snapshot, the log since, and the journals.
// Of all that is older it reads a sample, so that a drill takes no longer with each year.
func checkArchive(ctx context.Context, s *source.Source, sealer *sealing.Sealer) checkup.Check {
	s.RetentionLock.RLock()
	defer s.RetentionLock.RUnlock()
	var fault error
	_ = sealer.Seal() // failureOf has the error.
	summary, err := seal.CheckRecent(ctx, s.Files, sealer.Data,
		func(place string) bool { return s.Concerns(place) && !disk.IsAway(s.Files, place) },
		func(finding string) { fault = cmp.Or(fault, errors.New(finding)) })
	if fault = cmp.Or(fault, err, sealer.FailureOf(s)); fault == nil {
		fault = cmp.Or(journal.Check(s.Files, control.Path(s.Data)), s.Archive.CheckJournal(),
			checkLog(ctx, s, summary))
	}
	if fault != nil {
		return archiveFault(s, fault,
			"run `afterimage audit verify` for all of it, and restore those files from a backup")
	}
	for _, info := range snapshotsToCheck(s) {
		err := s.Snapshots.Check(ctx, info)
		// An operator may have deleted it meanwhile.
		if err != nil && slices.ContainsFunc(s.Snapshots.List(), func(kept snapshot.Info) bool {
			return kept.ID == info.ID
		}) {
			return archiveFault(s, err, fmt.Sprintf(
				"run `afterimage snapshot create %s`, and then `afterimage snapshot delete %[1]s %s`", s.Name, info.ID))
		}
	}
	return checkup.Check{Name: "archive", Finding: fmt.Sprintf(
		"what a recovery would read is intact; it is under %s, and has %s",
		english.Plural(int(summary.Rounds), "seal", ""), english.Plural(len(s.Snapshots.List()), "snapshot", ""))}
}

func archiveFault(s *source.Source, fault error, remedy string) checkup.Check {
	if errors.Is(fault, disk.ErrAway) {
		remedy = "mend the way to the bucket, or raise --cache-size so that the newest snapshot and its log stay here"
	} else {
		disk.Doubt(s.Files)
	}
	return checkup.Check{Name: "archive", Finding: fault.Error(), Remedy: remedy}
}

// checkLog holds against their receipts the files that the recent seals have not covered: those since the newest
// snapshot, and one older.
func checkLog(ctx context.Context, s *source.Source, sealed seal.Summary) error {
	files := s.CommittedFiles()
	since := len(files)
	if newest, has := s.NewestSnapshot(); has {
		since, _ = slices.BinarySearchFunc(files, newest.Position, func(f archive.File, at stream.Position) int {
			return f.End.Compare(at)
		})
	}
	wanted := files[since:]
	if since > 0 {
		if older := files[rand.IntN(since)]; !disk.IsAway(s.Files, s.Archive.Path(older.End)) &&
			!disk.IsAway(s.Files, s.Archive.Path(older.End)+archive.ReceiptsSuffix) {
			wanted = append(wanted, older)
		}
	}
	for _, file := range wanted {
		name, _ := filepath.Rel(s.Data, s.Archive.Path(file.End)) // It begins with the folder.
		if sealed.Files[name].Whole {
			continue
		}
		if err := cmp.Or(context.Cause(ctx), s.Archive.Export(file, io.Discard)); err != nil {
			return err
		}
	}
	return nil
}

// snapshotsToCheck returns the newest, those that are known to be damaged, and one other that is on this disk.
func snapshotsToCheck(s *source.Source) (wanted []snapshot.Info) {
	newest, _ := s.NewestSnapshot()
	var others []snapshot.Info
	for _, info := range s.Snapshots.List() {
		if info.ID == newest.ID || info.Damage != "" {
			wanted = append(wanted, info)
		} else {
			others = append(others, info)
		}
	}
	isAway := func(path string) bool { return disk.IsAway(s.Files, path) }
	for _, i := range rand.Perm(len(others)) {
		if !slices.ContainsFunc(s.Snapshots.Paths(others[i]), isAway) {
			return append(wanted, others[i])
		}
	}
	return wanted
}
