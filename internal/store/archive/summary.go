package archive

import (
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Summary is all that routine work asks of a closed file, so that the file itself may be far away.
type Summary struct {
	// ReadAt is when the agent read its last bytes. It is zero if it has none.
	ReadAt time.Time `json:"read_at,omitzero"`
	// Header is zero if it ends before that does.
	Header engine.FileHeader `json:"header,omitzero"`
	// Shutdown says that the server closed it because it was stopped.
	Shutdown bool `json:"shutdown,omitempty"`
	// Digest is the format's, of the whole file.
	Digest string `json:"digest"`
}

// Known reports whether it has been made. It is when the file is compressed.
func (s Summary) Known() bool { return s.Digest != "" }

// summaryOf reads the file, unless its summary is known.
func (a *Archive) summaryOf(file File) (Summary, error) {
	if file.Summary.Known() {
		return file.Summary, nil
	}
	content, err := a.Open(file.End)
	if err != nil {
		return Summary{}, err
	}
	defer content.Close()
	var s Summary
	if s.Digest, err = a.format.Digest(content, file.End.Offset); err != nil {
		return Summary{}, err
	}
	// The digest has read the same bytes, so these two fail only for a file that is too short to have what they seek.
	s.Header, _ = a.format.Header(content, file.End.Offset)
	s.Shutdown, _ = a.format.EndsInShutdown(content, file.End.Offset)
	return s, nil
}

// Header returns what the file that at lies in says of itself. It is zero if the file has too few bytes.
func (a *Archive) Header(at stream.Position) (engine.FileHeader, error) {
	file := a.State().FileFrom(at)
	if !file.End.SameFile(at) {
		return engine.FileHeader{}, fmt.Errorf("the archive does not have %s", at.At(0).Long())
	}
	summary, err := a.summaryOf(file)
	return summary.Header, err
}
