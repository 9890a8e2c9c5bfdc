package inspect

import (
	"maps"
	"os"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// surveyTimes reads ahead through the file at which the scanner stands, and returns the runs that are out of step.
func (in *Inspector) surveyTimes(file *logFile) (doubts []trail.Doubt) {
	ahead := binlog.Scanner{ScanState: engine.ScanState{Prepared: maps.Clone(in.scanner.Prepared)}}
	ahead.Seek(binlog.NewReader(file.content, file.size), in.scanner.Committed)
	for {
		txn, err := ahead.Next()
		if err != nil { // The reading proper meets it too.
			return append(doubts, in.times.Open)
		}
		if ended, ends := in.times.Take(placeOf(txn.Begin), txn.Time, file.written); ends {
			doubts = append(doubts, ended)
		}
	}
}

func placeOf(at stream.Position) (place trail.Place) {
	at.AppendKey(place[:0])
	return place
}

// lastWritten returns a time by which all in a file had happened.
func lastWritten(file *os.File) time.Time {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return info.ModTime()
	}
	return time.Now()
}
