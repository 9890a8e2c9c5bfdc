package operating

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestMetricsTellTheTruthOfLag(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartPipeline(t, flavor)
		monitor := e2e.AddUser(t, p.Mirror, "prometheus", "monitor")
		e2e.WantReply(t, "the metrics with no token", e2e.NewWebClient(t, p.Mirror.URL).Send("GET", "/metrics", ""),
			http.StatusUnauthorized)
		e2e.CreateShop(p.Source)
		e2e.AddItems(p.Source, "1", "2")
		e2e.AwaitMetrics(t, monitor, "an idle source", func(m map[string]float64) bool {
			return m["transactions_total{stage=standby}"] == 4 && m["transactions_total{stage=trail}"] == 4 &&
				m["archived_bytes_total"] > 0 &&
				m["lag_seconds{stage=standby}"]+m["lag_seconds{stage=trail}"] == 0 &&
				m["source_state{state=streaming}"] == 1 && m["agent_clock_skew_seconds"] != 0
		})

		// Neither a time in the past nor one in the future moves it.
		for i, timestamp := range []string{"1000000000", "2100000000"} {
			p.Mirror.Must("source", "pause", p.Name)
			began := time.Now()
			p.Source.Exec("SET TIMESTAMP = "+timestamp, fmt.Sprintf("INSERT INTO shop.items VALUES (%d, '')", 10+i))
			e2e.AwaitMetrics(t, monitor, "the standby behind", func(m map[string]float64) bool {
				return m["lag_seconds{stage=standby}"] > 0.1 && m["lag_seconds{stage=trail}"] == 0
			})
			if lag := p.Status().LagSeconds; lag > time.Since(began).Seconds()+rig.Patience.Seconds() {
				t.Errorf("a transaction that was logged at %s gives a lag of %.0f s", timestamp, lag)
			}
			p.Mirror.Must("source", "resume", p.Name)
			p.Wait()
		}

		p.Agent.Pause()
		e2e.AwaitMetrics(t, monitor, "a silent agent", func(m map[string]float64) bool {
			return m["lag_seconds{stage=archive}"] >= 3
		})
		p.Agent.Kill()
		p.Mirror.Run("drill", p.Name, "--max-lag", "1s")
		e2e.AwaitMetrics(t, monitor, "the loss of the agent", func(m map[string]float64) bool {
			return m["errors_total{stage=agent}"] >= 1 && m["source_state{state=waiting_for_agent}"] == 1 &&
				m["lag_seconds{stage=standby}"] >= 3
		})
		p.Agent.Restart()
		p.Mirror.Must("verify", p.Name)
		p.Mirror.Must("source", "set", p.Name, "--sync", "1s")
		names := fmt.Sprint(e2e.Scrape(t, monitor))
		for _, used := range regexp.MustCompile(`afterimage_(\w+)`).
			FindAllStringSubmatch(string(e2e.ReadFile(t, "../../../configs", "alerts.yaml")), -1) {
			if !strings.Contains(names, used[1]) && !regexp.MustCompile("^(node|bucket)_").MatchString(used[1]) {
				t.Errorf("an alert rule uses %s, and the mirror has %s", used[0], names)
			}
		}
	})
}

func TestLagCountsWhatHasNotBeenShipped(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), nil)
		p.StartAgent("--from", p.Source.Position(), "--max-rate", "400kB")
		p.Source.Exec("CREATE DATABASE shop", "CREATE TABLE shop.noise (filling BLOB)")
		p.Wait()
		p.Source.Exec("INSERT INTO shop.noise SELECT RANDOM_BYTES(1000) FROM information_schema.collations a, " +
			"information_schema.collations b LIMIT 10000")
		// At this rate pulses keep coming, so it is not their absence that shows.
		e2e.AwaitMetrics(t, p.Mirror.Client, "a backlog", func(m map[string]float64) bool {
			return m["lag_seconds{stage=archive}"] > 1 && m["lag_seconds{stage=trail}"] > 1 &&
				m["source_state{state=streaming}"] == 1
		})
	})
}

func TestAJoinTokenIsReplaced(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartPipeline(t, flavor)
		e2e.CreateShop(p.Source)
		e2e.WantRefusal(t, p.Mirror.Run("source", "token", p.Name), e2e.ExitUsage, "--yes")
		token := strings.TrimSpace(p.Mirror.Must("source", "token", p.Name, "--yes"))
		e2e.WantGiveUp(t, p.Agent, "has been replaced")
		e2e.AddItems(p.Source, "1")
		p.Agent.Args[slices.Index(p.Agent.Args, p.JoinToken)] = token
		p.Agent.Restart()
		p.Converge()
		e2e.WantItemsAudited(t, p, "1")
		record := p.Mirror.Must("audit", "search", "--op", "admin")
		e2e.WantMention(t, "the record", record, "a new join token")
		e2e.WantHidden(t, []string{token}, map[string]string{"the record": record, "the mirror's log": p.Mirror.Log()})
	})
}

func TestLogsInJSONSayWhatThoseInTextSay(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		m := rig.StartMirror(t, "--log-format", "json")
		p := m.Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		from := p.Source.Position()
		p.StartAgent("--from", from, "--log-format", "json")
		e2e.CreateShop(p.Source)
		p.Wait()
		m.Must("source", "token", p.Name, "--yes")
		e2e.WantGiveUp(t, p.Agent, "has been replaced")

		e2e.WantMention(t, "the mirror's log", m.Log(), `"agents":"`+m.Listen+`"`, `"from":"`+from+`"`,
			`"standby":"root@`+p.Standby.Addr()+`"`,
			`"cause":"the mirror closed the connection"`)
		for line := range strings.Lines(m.Log() + p.Agent.Log()) {
			var record struct{ Level, Msg string }
			if err := json.Unmarshal([]byte(line), &record); err != nil || record.Level == "" || record.Msg == "" {
				t.Errorf("a line is %s (%v)", line, err)
			}
		}
	})
}

func TestTheAPIReturnsNoPasswordOfAStandby(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	const password = "S3cr3t-of-the-standby"
	dsn := "applier:" + password + "@tcp(" + rig.FreeAddr(t) + ")/"
	answers := map[string]string{
		"add":           m.Must("source", "add", "main", "--standby", dsn, "--json"),
		"set":           m.Must("source", "set", "main", "--standby", dsn+"?timeout=1s", "--json"),
		"doctor":        m.Run("doctor", "--json").String(),
		"drill":         m.Run("drill", "main", "--max-lag", "1s", "--json").String(),
		"promote":       m.Run("promote", "main", "--yes").String(),
		"admin records": m.Must("audit", "search", "--op", "admin", "--format", "jsonl"),
	}
	for path, methods := range e2e.GetJSON[struct {
		Paths map[string]map[string]json.RawMessage
	}](t, m.Client, "/openapi.json").Paths {
		if methods["get"] != nil && !strings.HasSuffix(path, "/follow") {
			answers[path] = e2e.CallAPI(t, m.Client, "GET", regexp.MustCompile(`{.*?}`).ReplaceAllString(path, "main"),
				"").Body
		}
	}
	e2e.WantMention(t, "the status", answers["/status"], "applier@")
	e2e.WantHidden(t, []string{password}, answers)
}
