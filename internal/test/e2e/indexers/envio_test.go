package indexers_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var realEnvio = realIndexer{
	command: func(r *rig) *exec.Cmd { return envioCommand(r, "start") },
	// This is the first half of `envio start --restart`.
	reset: func(r *rig) {
		process := harness.Background(r.t, envioCommand(r, "local", "db-migrate", "setup"))
		if err := process.Wait(pgtest.Context(r.t)); err != nil {
			r.t.Fatalf("Envio did not make its tables: %v\n%s", err, process.Output())
		}
	},
	file: func(*rig) string {
		return "preset: envio\nchain: 31337\noldest: never\ntables:\n  - {name: '\"Payment\"', block: blockNumber, order: [logIndex]}\n"
	},
	// It is ready once it has built its indexes.
	headSQL:   func(*rig) string { return "SELECT progress_block FROM envio_chains WHERE ready_at IS NOT NULL" },
	idsSQL:    `SELECT id FROM "Payment" ORDER BY "blockNumber", "logIndex"`,
	table:     `public."Payment"`,
	hexPrefix: "0x",
}

func envioCommand(r *rig, args ...string) *exec.Cmd {
	db := r.db.Config().ConnConfig
	_, port, _ := net.SplitHostPort(harness.FreeAddress(r.t))
	// Its terminal interface would call its maker's server.
	return r.node("envio", []string{
		"ENVIO_TUI=false", "ENVIO_HASURA=false", "ENVIO_INDEXER_PORT=" + port, "ENVIO_PG_HOST=" + db.Host, fmt.Sprint("ENVIO_PG_PORT=", db.Port),
		"ENVIO_PG_USER=" + db.User, "ENVIO_PG_PASSWORD=" + db.Password, "ENVIO_PG_DATABASE=" + db.Database,
	}, append([]string{"node_modules/.bin/envio"}, args...)...)
}

func TestClientsOfRealEnvioEndWithTheChainsLogs(t *testing.T) {
	needRealIndexers(t)
	runScenario(t, realEnvio, func(r *rig) {
		deposits := len(r.entries(depositor))
		if stored := r.db.Count(`SELECT count(*) FROM "Payment" WHERE lower(payee) = $1 AND payee <> $1`, depositor); stored != int64(deposits) {
			r.t.Errorf("%d of %d deposits are stored with capitals, so the queue on a lower-case address proves too little", stored, deposits)
		}
	})
}

func TestRealEnvioThatKeepsOrphansIsRefusedWithTheRemedy(t *testing.T) {
	needRealIndexers(t)
	t.Setenv("ROLLBACK", "false")
	r := newRig(t, rand.New(rand.NewPCG(1, 0)), realEnvio)
	r.start()
	r.await()
	r.wantRefusal("rollback_on_reorg")
}
