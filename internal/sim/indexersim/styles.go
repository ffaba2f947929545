package indexersim

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Style is the way in which one indexer commits and rolls back.
type Style string

// The styles are named as their presets are.
const (
	Ponder   Style = "ponder"
	Shovel   Style = "shovel"
	Subsquid Style = "subsquid"
	Envio    Style = "envio"
	Rindexer Style = "rindexer"
)

// Depth is how many blocks lie above the final one.
const Depth = 6

const firstBlock = 1000

// File returns the configuration by which pgfeed reads a writer of this style.
func (s Style) File() string {
	settings := map[Style]string{
		Ponder:   "schema: public\n",
		Shovel:   fmt.Sprintf("source: mainnet\nintegrations: [transfers, approvals]\ndepth: %d\n", Depth),
		Rindexer: fmt.Sprintf("network: mainnet\ncommits: [rindexer_internal.transfers, rindexer_internal.approvals]\ndepth: %d\n", Depth),
	}
	return "preset: " + string(s) + "\n" + settings[s] + `oldest: SELECT oldest FROM pruning
tables:
  - {name: transfers, block: block_number, order: [tx_index, log_index]}
  - {name: approvals, block: block_number, order: [tx_index, log_index]}
`
}

func (s Style) schemaSQL() string {
	blockType := cmp.Or(map[Style]string{Ponder: "numeric(78, 0)", Shovel: "numeric", Rindexer: "numeric"}[s], "integer")
	indexType := cmp.Or(map[Style]string{Rindexer: "varchar(78)"}[s], "int")
	return `
		CREATE TABLE pruning AS SELECT ` + strconv.Itoa(firstBlock) + ` AS oldest; GRANT SELECT ON pruning TO PUBLIC;
		CREATE TABLE transfers (id text PRIMARY KEY, block_number ` + blockType + ` NOT NULL, tx_index int NOT NULL, log_index ` + indexType + ` NOT NULL,
		                        sender text, recipient text, amount numeric(78, 0));
		CREATE INDEX ON transfers (block_number);
		CREATE TABLE approvals (LIKE transfers INCLUDING ALL);` + map[Style]string{
		Ponder: `
			CREATE TABLE _ponder_checkpoint (chain_name text PRIMARY KEY, chain_id bigint NOT NULL,
			                                 latest_checkpoint varchar(75), finalized_checkpoint varchar(75), safe_checkpoint varchar(75));
			INSERT INTO _ponder_checkpoint SELECT 'mainnet', 1, start, start, start FROM rpad('` + Checkpoint(1, firstBlock)[:42] + `', 75, '0') start`,
		Shovel: `
			ALTER TABLE transfers ADD ig_name text DEFAULT 'transfers', ADD src_name text DEFAULT 'mainnet', ADD block_time numeric;
			ALTER TABLE approvals ADD ig_name text DEFAULT 'approvals', ADD src_name text DEFAULT 'mainnet', ADD block_time numeric;
			CREATE SCHEMA shovel;
			CREATE TABLE shovel.task_updates (src_name text, ig_name text, num numeric, hash bytea DEFAULT sha256(''), insert_at timestamptz DEFAULT now(),
			                                  src_hash bytea DEFAULT sha256(''), src_num numeric, PRIMARY KEY (ig_name, src_name, num));
			GRANT USAGE ON SCHEMA shovel TO PUBLIC; GRANT SELECT ON shovel.task_updates TO PUBLIC`,
		Subsquid: `
			CREATE SCHEMA squid_processor;
			CREATE TABLE squid_processor.status (id int PRIMARY KEY, height int NOT NULL, hash text DEFAULT '0x');
			CREATE TABLE squid_processor.hot_block (height int PRIMARY KEY, hash text DEFAULT '0x');
			INSERT INTO squid_processor.status VALUES (0, -1);
			GRANT USAGE ON SCHEMA squid_processor TO PUBLIC; GRANT SELECT ON ALL TABLES IN SCHEMA squid_processor TO PUBLIC`,
		Envio: `
			CREATE TABLE envio_chains (id int PRIMARY KEY, max_reorg_depth int NOT NULL, progress_block int NOT NULL, progress_block_time timestamptz);
			CREATE TABLE envio_info AS SELECT '{}' AS config;
			INSERT INTO envio_chains VALUES (1, ` + strconv.Itoa(Depth) + `, -1)`,
		Rindexer: `
			ALTER TABLE transfers ADD network varchar(50) DEFAULT 'mainnet'; ALTER TABLE approvals ADD network varchar(50) DEFAULT 'mainnet';
			CREATE SCHEMA rindexer_internal;
			CREATE TABLE rindexer_internal.transfers (network text PRIMARY KEY, last_synced_block numeric);
			CREATE TABLE rindexer_internal.approvals (LIKE rindexer_internal.transfers INCLUDING ALL);
			INSERT INTO rindexer_internal.transfers VALUES ('mainnet', 0); INSERT INTO rindexer_internal.approvals VALUES ('mainnet', 0)`,
	}[s]
}

// Checkpoint is how Ponder spells the end of a block that is made now.
func Checkpoint(chain, block int64) string {
	return fmt.Sprintf("%010d%016d%016d%s", time.Now().Unix(), chain, block, strings.Repeat("9", 33))
}

// transactions returns the SQL that takes back the blocks from one on, unless that is 0, and writes some rows.
func (w *Writer) transactions(forkAt int64, rows []Row) []string {
	undo := func(table string) string {
		if forkAt == 0 {
			return ""
		}
		return fmt.Sprintf("DELETE FROM %s WHERE block_number >= %d;", table, forkAt)
	}
	switch w.Style {
	case Ponder:
		// A reorg is a transaction of its own, and leaves the checkpoint where it was.
		return []string{undo(Tables[0]) + undo(Tables[1]), insertSQL(rows, "") + fmt.Sprintf(
			"UPDATE _ponder_checkpoint SET latest_checkpoint = '%s', finalized_checkpoint = '%s', safe_checkpoint = '%[2]s' WHERE chain_id = 1",
			Checkpoint(1, w.Head), Checkpoint(1, w.Final))}
	case Envio:
		// A rollback commits together with the blocks that replace it.
		return []string{undo(Tables[0]) + undo(Tables[1]) + insertSQL(rows, "") + fmt.Sprintf("UPDATE envio_chains SET progress_block = %d, progress_block_time = now()", w.Head)}
	case Rindexer:
		// A rollback is one transaction. Then each event's rows commit, and after them its progress.
		progress := func(table string, block int64) string {
			return fmt.Sprintf("UPDATE rindexer_internal.%s SET last_synced_block = %d;", table, block)
		}
		var steps []string
		if forkAt != 0 {
			steps = append(steps, undo(Tables[0])+undo(Tables[1])+progress(Tables[0], forkAt-1)+progress(Tables[1], forkAt-1))
		}
		for _, table := range Tables {
			steps = append(steps, insertSQL(rows, table), progress(table, w.Head))
		}
		return steps
	case Shovel:
		// Each integration goes back and on by itself.
		var undoing, writing []string
		for _, table := range Tables {
			if forkAt != 0 {
				undoing = append(undoing, undo(table)+fmt.Sprintf(
					"DELETE FROM shovel.task_updates WHERE ig_name = '%s' AND num >= %d", table, forkAt))
			}
			writing = append(writing, insertSQL(rows, table)+fmt.Sprintf(`
				INSERT INTO shovel.task_updates SELECT 'mainnet', '%s', num FROM generate_series(%d, %d) num ON CONFLICT DO NOTHING;
				DELETE FROM shovel.task_updates WHERE ig_name = '%[1]s' AND num < %[2]d`, table, w.Head-2*Depth, w.Head))
		}
		return append(undoing, writing...)
	}
	return []string{"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE;" + undo(Tables[0]) + undo(Tables[1]) + insertSQL(rows, "") + fmt.Sprintf(`
		DELETE FROM squid_processor.hot_block WHERE height <= %d OR height > %d;
		INSERT INTO squid_processor.hot_block SELECT generate_series(%[1]d + 1, %[2]d) ON CONFLICT DO NOTHING;
		UPDATE squid_processor.status SET height = %[1]d`, w.Final, w.Head)}
}
