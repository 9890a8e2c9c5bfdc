package capture

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// View is the files that can be read, oldest first.
type View struct {
	// Files must not be modified.
	Files []File
	// Final says that the source has left this line of files, so the last will not grow.
	Final bool
	// Unindexed says that a later file is no proof that an earlier one is complete.
	Unindexed bool
	// Index is a path whose change may mean a new file.
	Index string
}

// Find returns the file that at lies in. Like After, it looks from the newest back, as that is where an agent is.
func (v View) Find(at stream.Position) (File, bool) {
	for _, file := range slices.Backward(v.Files) {
		if file.Name.Base == at.Base && file.Name.File == at.File {
			return file, true
		}
	}
	return File{}, false
}

// After returns the first file that follows the one that at lies in.
func (v View) After(at stream.Position) (next File, found bool) {
	for _, file := range slices.Backward(v.Files) {
		if file.Name.Base != at.Base {
			continue
		}
		if file.Name.File <= at.File {
			break
		}
		next, found = file, true
	}
	return next, found
}

// from returns the newest files, back to the one with a number.
func (v View) from(number uint32) []File {
	first := len(v.Files)
	for first > 0 && v.Files[first-1].Name.File >= number {
		first--
	}
	return v.Files[first:]
}

// Open opens the file that at lies in. The error wraps fs.ErrNotExist if there is none.
func (v View) Open(at stream.Position) (*Opened, error) {
	file, found := v.Find(at)
	if !found {
		return nil, &fs.PathError{Op: "open", Path: at.FileName(), Err: fs.ErrNotExist}
	}
	return file.Open()
}

// File is a log file on this host.
type File struct {
	Name stream.Position
	Path string
	// Spooled says that the source no longer lists it.
	Spooled bool
	// decrypting is set if the file may be one that the spool has encrypted.
	decrypting vfs.FS
}

// listFolder returns the files whose names are those of logs.
func listFolder(folder string) ([]File, error) {
	entries, err := os.ReadDir(folder)
	var files []File
	for _, entry := range entries {
		if name, err := stream.ParseFileName(entry.Name()); err == nil && !entry.IsDir() {
			files = append(files, File{Name: name, Path: filepath.Join(folder, entry.Name())})
		}
	}
	slices.SortFunc(files, func(a, b File) int { return a.Name.Compare(b.Name) })
	return files, err
}

// End returns where the file ends now.
func (f File) End() (stream.Position, error) {
	if f.decrypting != nil {
		opened, err := f.Open()
		if err != nil {
			return f.Name, err
		}
		defer opened.Close()
		size, err := opened.Size()
		return f.Name.At(size), err
	}
	info, err := os.Stat(f.Path)
	if err != nil {
		return f.Name, err
	}
	return f.Name.At(info.Size()), nil
}

// Format reads the file's format description. It fails with binlog.ErrEncrypted if the events after that are.
func (f File) Format() (*binlog.Format, error) {
	file, err := f.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	end, err := f.End()
	if err != nil {
		return nil, err
	}
	reader := binlog.NewReader(file, end.Offset)
	first, err := reader.Event(binlog.FirstEvent)
	if err != nil {
		return nil, err
	}
	if _, err := reader.Event(binlog.FirstEvent + int64(first.Size)); errors.Is(err, binlog.ErrEncrypted) {
		return nil, err
	}
	return first.Format, nil
}

func (f File) survey() (surveyed engine.LogFile, err error) {
	if surveyed.End, err = f.End(); err != nil {
		return surveyed, err
	}
	file, err := f.Open()
	if err != nil {
		return surveyed, err
	}
	defer file.Close()
	if format, err := f.Format(); err == nil {
		surveyed.Opened, surveyed.AfterStart = format.Opened, format.AfterStart
	}
	surveyed.Digest, err = binlog.Digest(file, binlog.Ends(surveyed.End.Offset))
	return surveyed, err
}

// surveyFiles reads only the newest files, among which any fork will be.
func surveyFiles(files []File) ([]engine.LogFile, error) {
	const mostRead = 500
	surveyed := make([]engine.LogFile, len(files))
	for i, file := range files {
		var err error
		surveyed[i].End = file.Name
		if i >= len(files)-mostRead {
			if surveyed[i], err = file.survey(); err != nil {
				return nil, err
			}
		}
	}
	return surveyed, nil
}

// closedBefore judges a closed file's age as a server does.
func (f File) closedBefore(moment time.Time) bool {
	info, err := os.Stat(f.Path)
	return err == nil && info.ModTime().Before(moment)
}
