package source

import (
	"context"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// LastVerification returns that of whichever standby was verified last, or nil.
func (s *Source) LastVerification() *api.LastVerification {
	if note := s.Archive.State().Noted.Verification; note.Verification != nil {
		return new(s.DescribeVerification(note))
	}
	return nil
}

func (s *Source) DescribeVerification(note archive.Note) api.LastVerification {
	v := note.Verification
	return api.LastVerification{Time: note.Time, Position: Describe(v.Position),
		Epoch: s.Archive.State().NamedEpoch(v.Position), Differences: v.Differences}
}

// Note puts something on the record, as of now.
func (s *Source) Note(ctx context.Context, note archive.Note) error {
	note.At, note.Time, note.By, note.Text = s.Progress().Committed, time.Now().UTC(), access.Of(ctx).Actor(),
		change.Redact(note.Text)
	return s.Archive.Apply(archive.Command{Note: &note})
}
