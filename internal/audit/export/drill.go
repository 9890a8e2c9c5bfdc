package export

import (
	"io"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
)

// WriteDrill writes a drill's report as a standalone page.
func WriteDrill(drill checkup.Drill, out io.Writer) error {
	if err := render(out, "top", "Failover drill of "+drill.Subject()+": "+drill.Verdict()); err != nil {
		return err
	}
	if err := render(out, "drill", drill); err != nil {
		return err
	}
	return render(out, "bottom", (*trail.Coverage)(nil))
}
