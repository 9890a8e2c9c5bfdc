package web

import (
	"errors"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/tests/browser"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func press(b *browser.Browser, menu, button string) {
	b.Do(chromedp.Click(browser.Labelled(menu)))
	b.Follow(button)
}

func TestADBAsJobsInTheBrowser(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p := rig.StartMirror(t).Attach("main", sandbox.Start(t, sandbox.MariaDB), sandbox.Start(t, sandbox.MariaDB))
	doADBAsJobs(t, p, func() {
		p.Mirror.Kill()
		p.Mirror.Restart()
	})
}

func TestADBAsJobsThroughAFollower(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c := rig.StartCluster(t)
	leader := c.Leader()
	follower := c.Others(leader)[0]
	p := follower.Attach("main", sandbox.Start(t, sandbox.MariaDB), sandbox.Start(t, sandbox.MariaDB))
	b := doADBAsJobs(t, p, func() {
		leader.Kill()
		c.Await(func(status rig.ClusterStatus) bool { return status.Leader != "" && status.Leader != leader.ID })
	})
	b.Follow("Mirror")
	b.Await("main", "a cluster of 3 nodes", leader.ID+`\s+voter\s+cannot be reached`)
	b.Click("#remove-" + leader.ID + " summary")
	b.Follow("Remove " + leader.ID)
	b.Await("main", "a cluster of 2 nodes")
}

func doADBAsJobs(t *testing.T, p *rig.Pipeline, crash func()) *browser.Browser {
	e2e.CreateShop(p.Source)
	e2e.AddItems(p.Source, "1")
	p.Wait()
	b := browser.Start(t)
	b.Open(strings.TrimSpace(p.Mirror.Must("console")))
	changeSettings(t, p, b)
	retryAndSkip(t, p, b)
	seeWhatDiffers(t, p, b)
	restore(t, p, b)
	auditAWindowAndTheSeals(t, p, b)
	outlastACrash(t, p, b, crash)
	recoverOrphans(t, p, b)
	addAndRemoveSources(t, p, b)
	e2e.WantMention(t, "the record", p.Mirror.Must("audit", "search", "--op", "admin", "--account", "admin.token"),
		"retain 336h", "retry the transaction", "skip the transaction .*: INC-7", "read which rows differ",
		"restored 1 table", "window month-end was closed", "stopped the verification", "SQL for the orphaned",
		"a new join token", "the source was removed")
	return b
}

func changeSettings(t *testing.T, p *rig.Pipeline, b *browser.Browser) {
	b.Follow("Recovery")
	b.Follow("Settings")
	b.Fill("snapshot-every", "1 day")
	b.Fill("retain", "6m")
	b.Follow("Save")
	b.Await("[role=alert]", `^Keep for: "6m" may mean months or minutes`)
	b.Fill("retain", "2w")
	b.Follow("Save")
	b.Await("[role=alert]", "14 days ago does not need are deleted for good")
	b.Follow("Save, and let")
	b.AwaitValue("new URLSearchParams(new FormData(upkeep))", "&snapshot-every=1d&.*&retain=14d&")
	if got := e2e.GetJSON[api.Status](t, p.Mirror.Client, "/status").Sources[0].Upkeep; got.RetainSeconds != 14*86400 {
		t.Errorf("the settings are %+v", got)
	}
}

func retryAndSkip(t *testing.T, p *rig.Pipeline, b *browser.Browser) {
	p.Standby.Exec("SET sql_log_bin = 0", "INSERT INTO shop.items VALUES (2, 'stray'), (3, 'stray')")
	e2e.AddItems(p.Source, "2")
	p.AwaitState(rig.Stopped)
	b.Follow("Overview")
	b.Follow("Retry or skip")
	b.Follow("See the transaction")
	b.Await("main", "item 2")
	b.Open(p.Mirror.URL + "/recovery/main/stopped")
	p.Standby.Exec("SET sql_log_bin = 0", "DELETE FROM shop.items WHERE id = 2")
	b.Follow("Retry the transaction")
	p.Wait()
	e2e.AddItems(p.Source, "3")
	p.AwaitState(rig.Stopped)
	b.Open(p.Mirror.URL + "/recovery/main/stopped")
	b.Fill("reason", "INC-7")
	press(b, "Skip it", "Skip the transaction")
	b.Await("main", "is skipped")
	p.Wait()
	e2e.WantItems(t, p.Standby, "1", "2", "3")
}

func seeWhatDiffers(t *testing.T, p *rig.Pipeline, b *browser.Browser) {
	p.Source.Exec("CREATE TABLE shop.cards (number VARCHAR(20) PRIMARY KEY)", "CREATE TABLE shop.notes (text TEXT)",
		"CREATE TABLE shop.people (id INT PRIMARY KEY)", "INSERT INTO shop.people VALUES (770077)",
		"DELETE FROM shop.people")
	p.Wait()
	p.Standby.Exec("SET sql_log_bin = 0", "INSERT INTO shop.cards VALUES ('4111-S3cr3t')",
		"INSERT INTO shop.notes VALUES ('whole row')", "INSERT INTO shop.people VALUES (770077)")
	b.Follow("Verify")
	b.Await(".message.bad", "4 differences")
	// A mask and an erasure hold, though they come later.
	e2e.ApplyProfile(t, p, "cards", "mask: number")
	p.Mirror.Must("audit", "erase", "--table", "shop.people", "--key", "id=770077", "--reason", "DSR-1", "--yes")
	b.Follow("See which rows differ")
	b.Await("#differences", `shop.items\s+id=3\s+differs`, `shop.cards\s+hidden`, "text=whole row", "<erased>")
	e2e.WantHidden(t, []string{"S3cr3t", "770077"}, map[string]string{
		"the page": b.Value("document.body.innerHTML"), "verify": p.Mirror.Run("verify", p.Name).Stdout,
	})
	for _, role := range []string{"auditor", "operator", "monitor"} {
		user, hidden := e2e.AddUser(t, p.Mirror, role, role), []string{"S3cr3t", "770077", "whole row"}
		shown := e2e.ConsoleOf(t, user).Send("GET", "/recovery/main/differences", "").Body +
			e2e.CallAPI(t, user, "GET", "/sources/main/differences", "").Body
		e2e.WantMention(t, role, shown, "4 differences")
		if strings.Contains(shown, "id=3") != (role == "auditor") {
			t.Errorf("the %s sees %s", role, shown)
		}
		e2e.WantHidden(t, hidden, map[string]string{role: shown})
	}
	b.Follow("id=3")
	b.Await(".timeline", "item 3")
	b.Open(p.Mirror.URL + "/recovery/main/differences")
	press(b, "Repair", "Verify and repair")
	b.Await(".message.good", "0 differences .* the repair of 4")
}

func restore(t *testing.T, p *rig.Pipeline, b *browser.Browser) {
	empty := sandbox.Start(t, sandbox.MariaDB)
	empty.Exec("CREATE USER dba@'%' IDENTIFIED BY 'S3cr3t'", "GRANT ALL ON *.* TO dba@'%' WITH GRANT OPTION")
	mistake := p.Source.Position()
	p.Source.Exec("DELETE FROM shop.items WHERE id > 1")
	p.Wait()
	b.Follow("Restore")
	b.Fill("to", "dba:S3cr3t@tcp("+empty.Addr()+")/")
	b.Fill("until", "soon")
	b.Fill("tables", "shop.items")
	b.Follow("Begin the restore")
	b.Await("[role=alert]", "The restore .* failed. Until.*soon")
	b.Follow("Restore")
	e2e.WantHidden(t, []string{"S3cr3t"}, map[string]string{"the form": b.Value("document.body.innerHTML")})
	b.Fill("until", mistake)
	b.Follow("Begin the restore")
	b.Await(".message.good", "has ended: 1 table as of")
	e2e.WantItems(t, empty, "1", "2", "3")

	b.Follow("State")
	b.Follow("Take a snapshot")
	b.Await(".message.good", "The snapshot .* has ended: 1 row in 4 tables")
	press(b, "Delete", "Delete the snapshot")
	b.Await("main", "The snapshot .* is deleted")
}

func auditAWindowAndTheSeals(t *testing.T, p *rig.Pipeline, b *browser.Browser) {
	b.Follow("Windows")
	b.Fill("name", "month-end")
	b.Fill("tables", " shop.items \r\r")
	b.Follow("Open the window")
	e2e.AddItems(p.Source, "4")
	b.Follow("Close it")
	b.Await("main", `1 change during the window\.`, "item 4")
	e2e.AddItems(p.Source, "5", "6")
	b.Follow("Back")
	b.Follow("Show its changes")
	b.Await("#verdict", "1 change during the window, and 2 after it")
	b.Do(chromedp.Click(browser.Labelled("Download jsonl")))
	e2e.WantMention(t, "the download", string(awaitDownload(t, b, "month-end-during.jsonl")), `"item 4"`)
	b.Follow("Back")
	p.Mirror.Must("window", "open", "month-end", "--table", "shop.cards")
	b.Follow("Show its changes")
	b.Await("main", "has been opened anew", "Close it")

	b.Follow("Mirror")
	b.Fill("seal", "no seal")
	b.Follow("Check the seals")
	b.Await("[role=alert]", "^Kept seal: ")
	seal := e2e.ConsoleOf(t, p.Mirror.Client).Post("/mirror/seal", nil).Body
	b.Value("document.querySelector('[name=seal]').value = `" + seal + "`")
	b.Follow("Check the seals")
	b.Await("#checks", "all is sound")
	b.Follow("Check all servers")
	b.Await("main", "pipeline main", "It is a standby already")
}

func outlastACrash(t *testing.T, p *rig.Pipeline, b *browser.Browser, crash func()) {
	p.Source.Exec("INSERT INTO shop.notes SELECT REPEAT('x', 1000) FROM shop.seq_1_to_2000")
	p.Mirror.Must("source", "set", p.Name, "--verify-rate", "1kB")
	p.Wait()
	b.Follow("Recovery")
	b.Follow("Verify")
	b.Follow("Stop it")
	b.Await("[role=alert]", "The verification .* failed.*stopped by admin.token")
	b.Follow("Verify")
	b.Follow("Restore")
	b.Fill("to", p.Standby.DSN())
	b.Follow("Begin the restore")
	b.Await("[role=alert]", "is the source or its standby")
	b.Open("about:blank")
	crash()
	p.Wait()
	b.Open(p.Mirror.URL + "/recovery")
	b.Await("[role=alert]", "The verification .* failed. The mirror stopped", "The restore .* failed.*its standby")
}

func recoverOrphans(t *testing.T, p *rig.Pipeline, b *browser.Browser) {
	p.Mirror.Must("source", "pause", p.Name)
	p.Source.Exec("INSERT INTO shop.items VALUES (7, 'bad')")
	until := p.Source.Position()
	p.Source.Exec("INSERT INTO shop.items VALUES (8, 'bad')", "INSERT INTO shop.items VALUES (9, 'orphan')")
	b.Follow("Orphans")
	b.Await("main", "has had no failover")
	p.Mirror.Must("promote", p.Name, "--yes", "--force", "--until", until)
	rig.Eventually(t, func() error { // The old source's agent has yet to send its log.
		if result := p.Mirror.Run("orphans", p.Name); result.Status != 0 {
			return errors.New(result.Stderr)
		}
		return nil
	})
	b.Follow("Orphans")
	b.Await("#orphans", "2 changes", "orphan")
	b.Do(chromedp.Click(browser.Labelled("Download redo.sql")))
	e2e.MustPipe(t, p.Standby, string(awaitDownload(t, b, "redo.sql")))
	e2e.WantItems(t, p.Standby, "1", "4", "5", "6", "7", "9")
}

func addAndRemoveSources(t *testing.T, p *rig.Pipeline, b *browser.Browser) {
	for name, c := range map[string]struct{ dsn, want string }{
		"taken":  {p.Standby.DSN(), "is the server of the source main already"},
		"silent": {"root@tcp(" + rig.FreeAddr(t) + ")/", "cannot be asked now"},
	} {
		b.Follow("Administration")
		b.Fill("source-name", name)
		b.Fill("standby", c.dsn)
		b.Follow("Add the source")
		b.Await("main", c.want, "--data agent-data-"+name)
		first := b.Value("secret.textContent.split(' ')[0]")
		b.Follow("Administration")
		b.Follow(name)
		b.AwaitValue("new URLSearchParams(new FormData(upkeep))", "&verify-every=1d&.*&retain=14d&")
		press(b, "New join token", "Replace the token")
		b.Await("#secret", "^AFTERIMAGE_JOIN=")
		if b.Value("secret.textContent") == first {
			t.Error("the token is the same")
		}
		b.Open(p.Mirror.URL + "/recovery/" + name + "/settings")
		b.Fill("confirm", name)
		b.Follow("Remove " + name)
		b.Await("main", "The source "+name+" is removed")
	}
}
