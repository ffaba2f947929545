package indexer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// presets are the keys that stand for status and commits.
type presets struct {
	Preset string
	// Schema is where the indexer keeps its progress.
	Schema string
	// Chain, Network and Source each choose one of an indexer's chains, in that indexer's word.
	Chain, Network, Source string
	Integrations           names
	// Depth is text, so that it may be in quotes.
	Depth string
}

type preset struct {
	// keys are those that it takes.
	keys []string
	// holdsTables says that the tables of rows are in its schema too.
	holdsTables bool
	// apply fills in the status and the commits, once the tables have been checked.
	apply func(*Config, presets) error
}

var knownPresets = map[string]preset{
	"envio":    {keys: []string{"schema", "chain", "depth"}, holdsTables: true, apply: envio},
	"ponder":   {keys: []string{"schema", "chain"}, holdsTables: true, apply: ponder},
	"rindexer": {keys: []string{"network", "chain", "depth", "commits"}, apply: rindexer},
	"shovel":   {keys: []string{"source", "integrations", "depth"}, apply: shovel},
	"subsquid": {keys: []string{"schema"}, apply: subsquid},
}

var noPreset = preset{keys: []string{"status", "commits"}}

func (f *file) findPreset() (preset, error) {
	name, all := strings.ToLower(strings.TrimSpace(f.Preset)), slices.Sorted(maps.Keys(knownPresets))
	p, isKnown := knownPresets[name]
	switch {
	case name == "" && (trimQuery(f.Status) == "" || len(f.Commits) == 0):
		return p, errors.New("it needs status and commits, or a preset that stands for them")
	case name == "":
		p = noPreset
	case !isKnown:
		return p, fmt.Errorf("preset: %q is not one of %s", f.Preset, strings.Join(all, ", "))
	}
	given := map[string]bool{
		"status": f.Status != "", "commits": f.Commits != nil, "schema": f.Schema != "", "chain": f.Chain != "", "network": f.Network != "",
		"source": f.Source != "", "integrations": f.Integrations != nil, "depth": f.Depth != "",
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		switch {
		case !given[key] || slices.Contains(p.keys, key):
		case slices.Contains(noPreset.keys, key):
			return p, errors.New("a preset stands for status and commits; give either it or those")
		default:
			owners := slices.DeleteFunc(all, func(other string) bool { return !slices.Contains(knownPresets[other].keys, key) })
			return p, fmt.Errorf("%s belongs to preset: %s", key, strings.Join(owners, " or "))
		}
	}
	return p, nil
}

// tablesIn returns the schema of a table that is named without one, or "" for the usual one.
func (p preset) tablesIn(keys presets) string {
	if p.holdsTables {
		return keys.Schema
	}
	return ""
}

func (p presets) depth() (uint64, error) {
	depth, err := strconv.ParseUint(strings.TrimSpace(p.Depth), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("depth: it must be the whole number of blocks after which one is final, and is %q", p.Depth)
	}
	return depth, nil
}

// limitTo keeps the rows of other chains out of the tables that have a column.
func (c *Config) limitTo(column, value string) {
	for i := range c.tables {
		c.tables[i].scope = map[string]string{column: "r." + column + " = " + literal(value)}
	}
}

// wholeBlockSQL is the last block that one of Ponder's checkpoints has all of. Its digits are ten of the time, sixteen each of
// the chain and the block, and 33 of the place in the block. Ponder's first checkpoint stands before its start block's rows.
func wholeBlockSQL(checkpoint string) string {
	return fmt.Sprintf("substr(%s, 27, 16)::bigint - (right(%[1]s, 33) <> repeat('9', 33))::int", checkpoint)
}

func ponder(c *Config, p presets) error {
	if p.Schema == "" {
		return errors.New("preset: ponder needs schema, which is its --schema or its --views-schema")
	}
	c.commits = []string{quote(p.Schema) + "._ponder_checkpoint"}
	// With several chains, a restart takes back the rows after the safe checkpoint, though they are finalized.
	// In omnichain order a chain's row may have another chain's checkpoint, which says nothing of its blocks.
	c.status = `
		SELECT ` + wholeBlockSQL("latest_checkpoint") + ` AS head, ` + wholeBlockSQL("kept") + ` AS final,
		       to_timestamp(nullif(left(latest_checkpoint, 10)::bigint, 0)) AS head_time
		FROM (SELECT *, CASE count(*) OVER () WHEN 1 THEN finalized_checkpoint ELSE safe_checkpoint END AS kept FROM ` + c.commits[0] + `) chains
		WHERE substr(latest_checkpoint, 11, 16)::bigint = chain_id AND substr(kept, 11, 16)::bigint = chain_id`
	// A deployment may have another schema.
	c.chain = "ponder " + p.Chain
	if p.Chain != "" {
		c.status += " AND " + literal(p.Chain) + " IN (chain_name, chain_id::text)"
	}
	return nil
}

func subsquid(c *Config, p presets) error {
	schema := quote(cmp.Or(p.Schema, "squid_processor"))
	c.commits = []string{schema + ".status"}
	c.status = "SELECT greatest(height, (SELECT max(height) FROM " + schema + ".hot_block)) AS head, height AS final FROM " + schema + ".status WHERE id = 0"
	return nil
}

func envio(c *Config, p presets) error {
	schema, depth := quote(cmp.Or(p.Schema, "public")), "max_reorg_depth"
	if p.Depth != "" {
		given, err := p.depth()
		if err != nil {
			return err
		}
		depth = fmt.Sprint(given)
	}
	c.commits, c.chain = []string{schema + ".envio_chains"}, "envio "+p.Chain
	// As JSON, a column that a version lacks is NULL.
	c.status = "SELECT progress_block AS head, progress_block - " + depth + " AS final, to_json(c) ->> 'progress_block_time' AS head_time FROM " + c.commits[0] + " c"
	if p.Chain != "" {
		if _, err := strconv.ParseUint(p.Chain, 10, 64); err != nil {
			return fmt.Errorf("chain: %q is not a chain's id, which is a number such as 8453", p.Chain)
		}
		c.status += " WHERE id = " + p.Chain
	}
	info := schema + ".envio_info"
	c.vetted, c.vet = []string{info}, func(ctx context.Context, pool *pgxpool.Pool, _ *catalog) error { return vetEnvio(ctx, pool, info) }
	return nil
}

func vetEnvio(ctx context.Context, pool *pgxpool.Pool, info string) error {
	var keepsOrphans bool
	err := reads.Run(ctx, pool, func(db *pgtx.Tx) error {
		var exists bool
		if err := db.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", info).Scan(&exists); err != nil || !exists {
			return err
		}
		return db.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+info+" WHERE config::jsonb ->> 'rollbackOnReorg' = 'false')").Scan(&keepsOrphans)
	})
	if keepsOrphans {
		return pgread.Blocked("Envio runs with rollback_on_reorg: false, so it keeps the rows of orphaned blocks; turn that on, and index again")
	}
	return err
}

// Each event has a table of progress and advances by itself, so the head is the slowest one's.
func rindexer(c *Config, p presets) error {
	const longestName = 63
	network := cmp.Or(p.Network, p.Chain)
	if network == "" || p.Depth == "" {
		return errors.New("preset: rindexer needs network, its name in rindexer.yaml, and depth, the blocks after which one is final")
	}
	depth, err := p.depth()
	if err != nil {
		return err
	}
	if c.commits == nil {
		for _, t := range c.tables {
			name := t.parsed.Schema + "_" + t.parsed.Table
			if len(name) > longestName || t.parsed.Schema == "public" {
				return fmt.Errorf("%s needs its schema, as in my_indexer_usdc.transfer; if that name is long, list its table in rindexer_internal as commits", t.Name)
			}
			c.commits = append(c.commits, "rindexer_internal."+quoteIfNeeded(name))
		}
	}
	var heads []string
	for _, progress := range c.commits {
		heads = append(heads, "((SELECT last_synced_block FROM "+progress+" WHERE network = "+literal(network)+"))")
	}
	c.status = fmt.Sprintf("SELECT min(num) AS head, min(num) - %d AS final, max(num) - greatest(%[1]d, 16) AS pgfeed_ahead "+
		"FROM (VALUES %s) heads (num) HAVING count(num) = count(*)", depth, strings.Join(heads, ", "))
	c.chain = "rindexer " + network
	c.limitTo("network", network)
	return nil
}
