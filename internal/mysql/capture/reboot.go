package capture

import (
	"fmt"
	"os"
	"time"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// CutShort reports whether the host has been restarted while the newest file was open. The file then lacks
// whatever its server had not synced. It is false where the host does not say how long it has been up.
func (v View) CutShort() bool {
	text, err := os.ReadFile("/proc/uptime")
	var seconds float64
	if err == nil {
		_, err = fmt.Sscan(string(text), &seconds)
	}
	if err != nil || len(v.Files) == 0 {
		return false
	}
	newest := v.Files[len(v.Files)-1]
	if !newest.closedBefore(time.Now().Add(-time.Duration(seconds * float64(time.Second)))) {
		return false
	}
	file, err := newest.Open()
	if err != nil {
		return true
	}
	defer file.Close()
	var flags [1]byte
	_, err = file.ReadAt(flags[:], binlog.InUseOffset)
	return err != nil || flags[0]&1 != 0
}
