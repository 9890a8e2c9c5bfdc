package web

import (
	"crypto/sha256"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/afterimage-db/afterimage/tests/browser"
	"github.com/afterimage-db/afterimage/tests/e2e"
)

// reader goes through the console by its links.
type reader struct {
	*e2e.WebClient
	page e2e.Reply
}

func (r *reader) open(path string, status int, patterns ...string) {
	r.T.Helper()
	r.page = r.Send("GET", path, "")
	if r.page.Status == http.StatusSeeOther {
		r.page = r.Send("GET", r.page.Header.Get("Location"), "")
	}
	e2e.WantReply(r.T, path, r.page, status, patterns...)
}

// address returns that of the page's first link with a text.
func (r *reader) address(text string) string {
	r.T.Helper()
	link := regexp.MustCompile(`href="([^"]*)"[^>]*>` + regexp.QuoteMeta(text) + `</a>`)
	found := link.FindStringSubmatch(r.page.Body)
	if found == nil {
		r.T.Fatalf("there is no link %q in\n%s", text, r.page.Body)
	}
	return html.UnescapeString(found[1])
}

func (r *reader) follow(text string, patterns ...string) {
	r.T.Helper()
	r.open(r.address(text), http.StatusOK, patterns...)
}

func TestGettingRowsBackInTheConsole(t *testing.T) {
	p, b := openTrail(t)
	r := &reader{WebClient: e2e.ConsoleOf(t, p.Mirror.Client)}
	do := func(statements ...string) (position string) {
		position = p.Source.Position()
		p.Source.Exec(append([]string{"USE shop"}, statements...)...)
		p.Wait()
		return url.QueryEscape(position)
	}
	want := func(query, value string) {
		t.Helper()
		e2e.WantList(t, query, []string{p.Source.Value(query)}, value)
	}
	do("CREATE TABLE parts (id INT PRIMARY KEY, item INT, FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE)",
		"CREATE TABLE gone (id INT PRIMARY KEY, note TEXT)", "INSERT INTO gone SELECT seq, 'kept' FROM seq_1_to_250",
		"INSERT INTO items VALUES (1, 'one'), (2, 'two'), (3, '<i>')", "INSERT INTO parts VALUES (10, 1), (20, 2)")
	r.open("/as-of?table=shop.items", http.StatusConflict, "has no snapshot to restore from", `value="shop.items"`)
	p.Mirror.Must("snapshot", "create", p.Name)

	// A parent comes back with its own children, and no others.
	deletion := do("DELETE FROM items WHERE id < 3")
	r.open("/trail/row?table=shop.parts&key=id%3D20", http.StatusOK, ">derived</span>")
	r.follow("Undo the transaction that caused it", "reverses: <b>4</b>")
	r.open("/trail/changes?source=main&transaction="+deletion, http.StatusOK)
	undo := r.address("Undo this change")
	r.follow("This row just before", ">1 row<", "<td>one</td>")
	r.follow("The whole table", ">3 rows<", "<td>&lt;i&gt;</td>")
	r.follow("History", "Row history", "DELETE FROM items")
	r.follow("This row as of…", "There was no such row")
	r.open(undo, http.StatusOK, "reverses: <b>2</b>")
	r.follow("Download undo.sql")
	e2e.MustPipe(t, p.Source, r.page.Body)
	want("SELECT GROUP_CONCAT(id) FROM shop.parts", "10")

	drop := do("DROP TABLE gone")
	r.open("/as-of?table=shop.gone", http.StatusNotFound, "was no table shop.gone", `value="shop.gone"`)
	r.follow("The history of shop.gone")
	r.follow("Its rows just before it was dropped", "the first 200 rows")
	for format, last := range map[string]string{"csv": "250,kept", "jsonl": `{"id":"250"`, "sql": `\(250,`} {
		e2e.WantReply(t, format, r.Send("GET", r.address("Download "+format), ""), http.StatusOK, last)
	}
	r.open("/as-of/rows?table=shop.items&at=soon", http.StatusBadRequest, "Moment .*soon", `value="soon"`)
	r.open("/as-of?table=shop.items&at=1+hour+ago", http.StatusConflict, "No snapshot leads", `value="20[^"]*Z"`)
	r.open("/trail/changes?source=main&transaction="+drop, http.StatusOK)
	undo = r.address("Undo")
	r.follow("The table just before", "the first 200 rows")
	r.open(undo, http.StatusOK, "reverses: <b>250</b>", "CREATE TABLE")
	r.follow("Download undo.sql")
	e2e.MustPipe(t, p.Source, r.page.Body)
	want("SELECT COUNT(*) FROM shop.gone", "250")

	// Leaving conflicts out, and accepting a risk, each outlast the other's form.
	mistake := do("UPDATE gone SET note = 'wrong' WHERE id <= 3")
	do("UPDATE gone SET note = 'later' WHERE id = 2")
	b.Open(p.Mirror.URL + "/trail/undo?source=main&accept=unseen&transaction=" + mistake)
	b.Await("#conflicts", "This script will fail", `shop.gone id=2\s+note changed again`)
	b.Leave(chromedp.Click(chromedp.CSS("[name=skip-conflicts][type=checkbox]")))
	b.Click("#risks summary")
	b.Follow("Preview with these accepted")
	b.Open(b.Value("location"))
	b.Await("main", "1 left out", `reverses: 2\.`)
	b.AwaitValue("[...document.querySelectorAll('input:checked')].map(e => e.value)", "^true,unseen$")
	b.Do(chromedp.Click(browser.Labelled("Download undo.sql")))
	script := awaitDownload(t, b, "undo.sql")
	b.Await("#digest", fmt.Sprintf("^%x$", sha256.Sum256(script)))
	e2e.MustPipe(t, p.Source, string(script))
	want("SELECT GROUP_CONCAT(note ORDER BY id) FROM shop.gone WHERE id <= 3", "kept,later,kept")

	b.Follow("As of")
	b.Fill("table", " `shop`.gone ")
	b.Fill("key", "id = 2")
	b.Follow("Show")
	b.Await("#rows", `note\s+later`, "From the snapshot")

	do(e2e.AsStatements, "DELETE FROM gone WHERE id = 1")
	r.open("/as-of?table=shop.gone", http.StatusConflict, "cannot be shown exactly", ">Restore</a>")
	if strings.Contains(r.page.Body, `id="rows"`) {
		t.Error("a refusal comes with rows")
	}
}
