package indexers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// shovelSetup has the settings with which Shovel can come to differ from the chain.
type shovelSetup struct {
	header    bool
	batchSize int
}

var soundShovel = shovelSetup{header: true, batchSize: 1}

func needShovel(t *testing.T) {
	needRealIndexers(t)
	if _, err := exec.LookPath("shovel"); err != nil {
		t.Skip("shovel is not on PATH")
	}
}

// integration writes one till's logs to the table that all share.
func (s *shovelSetup) integration(till string) object {
	column := func(name, kind string) object { return object{"name": name, "type": kind} }
	columns := []object{column("id", "bytea"), column("till", "bytea"), column("payee", "bytea"), column("amount", "numeric"), column("block_time", "numeric")}
	fields := []object{{"name": "tx_hash", "column": "id"}, {"name": "log_addr", "column": "till", "filter_op": "contains", "filter_arg": []string{till}}}
	if s.header {
		fields = append(fields, object{"name": "block_time", "column": "block_time"})
	}
	return object{
		"name": integrationOf(till), "enabled": true, "sources": []object{{"name": "anvil", "start": 1}}, "block": fields,
		"table": object{"name": "payments", "columns": columns, "index": [][]string{{"block_num"}}},
		"event": object{"name": "Paid", "type": "event", "inputs": []object{
			{"name": "payee", "type": "address", "indexed": true, "column": "payee"}, {"name": "amount", "type": "uint256", "column": "amount"},
		}},
	}
}

func (s *shovelSetup) command(r *rig) *exec.Cmd {
	var integrations []object
	for _, till := range r.tills {
		integrations = append(integrations, s.integration(till))
	}
	// Several integrations share a cache of blocks, from which they take orphans after a reorg.
	source := object{"name": "anvil", "chain_id": 31337, "url": r.chain.url + "?nocache", "poll_duration": "40ms", "batch_size": s.batchSize}
	config, _ := json.Marshal(object{"pg_url": r.db.URL, "eth_sources": []object{source}, "integrations": integrations})
	path := filepath.Join(r.t.TempDir(), "shovel.json")
	must(r.t, os.WriteFile(path, config, 0o600))
	return exec.CommandContext(context.Background(), "shovel", "-config", path, "-l", harness.FreeAddress(r.t))
}

func (s *shovelSetup) indexer() realIndexer {
	return realIndexer{
		command: s.command,
		reset: func(r *rig) {
			if r.starts > 0 {
				r.db.Do("DELETE FROM shovel.task_updates; DELETE FROM payments")
			}
		},
		file: func(r *rig) string {
			var names []string
			for _, till := range r.tills {
				names = append(names, integrationOf(till))
			}
			return fmt.Sprintf("preset: shovel\nsource: anvil\nintegrations: [%s]\ndepth: %d\noldest: never\ntables:\n  - {name: payments, block: block_num, order: [log_idx]}\n",
				strings.Join(names, ", "), realDepth)
		},
		headSQL: func(r *rig) string {
			return fmt.Sprint("SELECT min(num) FROM (SELECT max(num) AS num FROM shovel.task_updates GROUP BY ig_name) heads HAVING count(*) = ", len(r.tills))
		},
		idsSQL:    "SELECT id::text FROM payments ORDER BY block_num, log_idx",
		table:     "public.payments",
		hexPrefix: `\x`,
		backfills: true,
	}
}

func TestClientsOfRealShovelEndWithTheChainsLogs(t *testing.T) {
	needShovel(t)
	runScenario(t, soundShovel.indexer())
}
