package indexers_test

import (
	"os"
	"os/exec"
	"testing"
)

func TestClientsOfRealSubsquidEndWithTheChainsLogs(t *testing.T) {
	needRealIndexers(t)
	schema, err := os.ReadFile(fixture(t, "subsquid/schema.sql"))
	must(t, err)
	runScenario(t, realIndexer{
		reset: func(r *rig) {
			r.db.Do("DROP SCHEMA IF EXISTS squid_processor CASCADE; DROP TABLE IF EXISTS payment; " + string(schema))
		},
		command: func(r *rig) *exec.Cmd { return r.node("subsquid", []string{"DB_URL=" + r.db.URL}, "main.js") },
		file: func(*rig) string {
			return "preset: subsquid\noldest: never\ntables:\n  - {name: payment, block: block_number, order: [log_index]}\n"
		},
		headSQL:   func(*rig) string { return "SELECT max(height) FROM squid_processor.hot_block" },
		idsSQL:    "SELECT id FROM payment ORDER BY block_number, log_index",
		table:     "public.payment",
		hexPrefix: "0x",
	})
}
