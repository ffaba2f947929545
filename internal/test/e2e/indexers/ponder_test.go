package indexers_test

import (
	"net"
	"os/exec"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestClientsOfRealPonderEndWithTheChainsLogs(t *testing.T) {
	needRealIndexers(t)
	runScenario(t, realIndexer{
		reset: func(r *rig) { r.db.Do("DROP SCHEMA IF EXISTS app CASCADE") },
		command: func(r *rig) *exec.Cmd {
			host, port, _ := net.SplitHostPort(harness.FreeAddress(r.t))
			return r.node("ponder", []string{"PONDER_TELEMETRY_DISABLED=1", "DATABASE_URL=" + r.db.URL},
				"node_modules/.bin/ponder", "start", "--config", "ponder.config.js", "--schema", "app", "--hostname", host, "--port", port)
		},
		file: func(*rig) string {
			return "preset: ponder\nschema: app\noldest: never\ntables:\n  - {name: payments, block: block_number, order: [log_index]}\n"
		},
		headSQL: func(*rig) string {
			return "SELECT substr(latest_checkpoint, 27, 16)::bigint FROM app._ponder_checkpoint"
		},
		live:      "Started live indexing",
		idsSQL:    "SELECT id FROM app.payments ORDER BY block_number, log_index",
		table:     "app.payments",
		hexPrefix: "0x",
	})
}
