package operating

import (
	"path/filepath"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestFlagBeatsEnvironmentBeatsConfigFile(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Borrow(t, flavor)
		data, listen, web, unused := t.TempDir(), rig.FreeAddr(t), rig.FreeAddr(t), rig.FreeAddr(t)
		mirror := rig.Start(t, rig.Command{
			Args: []string{
				"mirror", "--http", web, "--config",
				e2e.TempFile(t, "data: %s\nlisten: %s\nhttp: %[2]s\n", data, unused),
			},
			Env: []string{"AFTERIMAGE_LISTEN=" + listen, "AFTERIMAGE_HTTP=" + unused},
		})
		mirror.AwaitHealthy("http://" + web)
		client := rig.NewClient(t, "http://"+web, rig.AdminToken(t, data))

		config := e2e.TempFile(t, "mirror: %s\ndata: %s\nfrom: oldest\njoin: wrong\n", listen, t.TempDir())
		rig.Start(t, rig.Command{
			Args: []string{"agent", "--config", config},
			Env:  []string{"AFTERIMAGE_JOIN=" + client.AddSource("main"), "AFTERIMAGE_DSN=" + source.DSN()},
		})
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		client.Wait("main")
		e2e.WantRecords(t, "the trail", client.Search("--op", "insert"), "insert shop.items {id=1 name=item 1}")
	})
}

func TestBadSettings(t *testing.T) {
	t.Parallel()
	absent := filepath.Join(t.TempDir(), "absent.yaml")
	for cause, args := range map[string][]string{
		"data":        {"mirror"},
		"absent.yaml": {"mirror", "--config", absent},
		"lisen":       {"mirror", "--config", e2e.TempFile(t, "lisen: 127.0.0.1:0\n")},
		"colour":      {"mirror", "--colour"},
		"mirrror":     {"mirrror"},
	} {
		e2e.WantRefusal(t, rig.Run(t, rig.Command{Args: args}), e2e.ExitUsage, cause)
	}
}

func TestSecretsComeFromFilesAndAreNeverShown(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, standby := sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor)
		for _, server := range []*sandbox.Server{source, standby} {
			server.Exec("CREATE USER app_own@localhost IDENTIFIED BY 'p@ss/S3cr3t'",
				"GRANT ALL ON *.* TO app_own@localhost")
		}
		mirror := rig.StartMirror(t)
		token := mirror.AddSource("main", "--standby", "mysql://app_own:p%40ss%2FS3cr3t@"+standby.Addr())
		agent := rig.Start(t, rig.Command{Args: []string{
			"agent", "--mirror", mirror.Listen, "--data", t.TempDir(), "--from", source.Position(),
			"--join-file", e2e.TempFile(t, "%s\n", token),
			"--dsn-file", e2e.TempFile(t, "app_own:p@ss/S3cr3t@tcp(%s)/\n", source.Addr()),
		}})
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		mirror.Wait("main")
		e2e.WantItems(t, standby, "1")

		e2e.WantHidden(t, []string{"S3cr3t", token, mirror.Token}, map[string]string{
			"the error for " +
				"a bad DSN": mirror.Run("source", "add", "bad", "--standby",
				"mysql://u:S3cr3t@127.0.0.1:port").String(),
			"the help":         mirror.Must("status", "--help"),
			"status":           mirror.Must("status") + mirror.Must("status", "--json"),
			"source list":      mirror.Must("source", "list") + mirror.Must("source", "list", "--json"),
			"the trail":        mirror.Must("audit", "search", "--format", "jsonl"),
			"the mirror's log": mirror.Log(),
			"the agent's log":  agent.Log(),
		})
	})
}
