package web

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
)

func TestARowIsErasedInTheBrowser(t *testing.T) {
	e2e.LongOnly(t)
	p, b := openTrail(t)
	p.Source.Exec("INSERT INTO shop.items VALUES (7, 'Ann Xv93')")
	p.Wait()
	b.Follow("Trail")
	b.Follow("Erase a row")
	b.Fill("table", "shop.items")
	b.Fill("key", "id=7")
	b.Fill("reason", "DSR-12")
	b.Follow("Find the row")
	b.Await("#confirm", "cannot be undone", "the source still has the row")
	b.Follow("Back")
	b.Follow("Find the row")
	b.Follow("Erase for good")
	b.Await("body", "rasure 1 has taken", "erase it again once")
	b.Follow("Earlier erasures")
	b.Await("body", "was erased")
}
