package indexer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// integrationColumn says in each of Shovel's rows which integration has written it.
const integrationColumn = "ig_name"

// Each integration advances by itself, so the head is the slowest one's. Shovel keeps no block's time, so the time of its
// commit stands in for that, except while it is catching up. As JSON, a column that a version lacks is NULL.
const shovelStatusSQL = `
	SELECT num AS head, num - %[3]d AS final, furthest - greatest(%[3]d, 16) AS pgfeed_ahead,
	       CASE WHEN ((fields ->> 'src_num')::numeric > num + 1 AND (fields ->> 'insert_at')::timestamptz > now() - interval '1 minute') IS NOT TRUE
	            THEN fields ->> 'insert_at' END AS head_time
	FROM (SELECT num, fields, max(num) OVER () AS furthest FROM unnest(ARRAY[%[2]s]) listed (name) LEFT JOIN LATERAL (
	          SELECT num, to_jsonb(u) AS fields FROM shovel.task_updates u WHERE src_name = %[1]s AND ig_name = name ORDER BY num DESC LIMIT 1) latest ON true
	      ORDER BY num NULLS FIRST LIMIT 1) slowest
	WHERE num IS NOT NULL`

func shovel(c *Config, p presets) error {
	if p.Source == "" || len(p.Integrations) == 0 || p.Depth == "" {
		return errors.New("preset: shovel needs source, the integrations that write the tables, and depth, the blocks after which one is final")
	}
	depth, err := p.depth()
	c.integrations = slices.Compact(slices.Sorted(slices.Values(p.Integrations)))
	c.commits, c.chain = []string{"shovel.task_updates"}, "shovel "+p.Source
	c.status = fmt.Sprintf(shovelStatusSQL, literal(p.Source), literals(c.integrations), depth)
	c.limitTo("src_name", p.Source)
	c.vet = shovelSetUp{source: p.Source, listed: c.integrations, depth: depth}.vet
	return err
}

// writtenBySQL holds for the rows of some integrations.
func writtenBySQL(integrations []string) string {
	return "r." + integrationColumn + " IN (" + literals(integrations) + ")"
}

func notWrittenBySQL(integrations []string) string {
	return "(" + writtenBySQL(integrations) + ") IS NOT TRUE"
}

func literals(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = literal(text)
	}
	return strings.Join(quoted, ", ")
}

type shovelSetUp struct {
	source string
	listed []string
	depth  uint64
}

// task is what the latest updates of one integration show.
type task struct {
	Name string
	// LacksHashes says that it cannot see a reorg, and HasBatches that it cannot undo one.
	LacksHashes, HasBatches bool
}

// tasksSQL takes the source and the depth. A batch does no harm if its blocks were final on the chain.
const tasksSQL = `
	SELECT ig_name, lacks_hashes, has_batches FROM (SELECT DISTINCT ig_name FROM shovel.task_updates WHERE src_name = $1 AND ig_name IS NOT NULL) tasks, LATERAL (
		SELECT coalesce(bool_or(hash = '') OR bool_or(hash IS NULL) AND bool_or(hash IS NOT NULL OR src_hash IS NOT NULL), false) AS lacks_hashes,
		       coalesce(bool_or(blocks > 1 AND coalesce(src_num, head) - num < $2), false) AS has_batches
		FROM (SELECT *, num - lag(num) OVER (ORDER BY num) AS blocks, max(num) OVER () AS head FROM (
			SELECT num, hash, to_jsonb(u) ->> 'src_hash' AS src_hash, (to_jsonb(u) ->> 'src_num')::numeric AS src_num
			FROM shovel.task_updates u WHERE src_name = $1 AND ig_name = tasks.ig_name ORDER BY num DESC LIMIT 200) latest) measured) signs
	ORDER BY ig_name`

func (s shovelSetUp) vet(ctx context.Context, pool *pgxpool.Pool, c *catalog) error {
	var tasks []task
	err := reads.Fetch(ctx, pool, pgtx.Query{SQL: tasksSQL, Arguments: []any{s.source, s.depth}, Read: func(rows pgx.Rows) (err error) {
		tasks, err = pgx.CollectRows(rows, pgx.RowToStructByPos[task])
		return err
	}})
	if err != nil {
		return err
	}
	var started, unlisted []string
	for _, t := range tasks {
		switch started = append(started, t.Name); {
		case !slices.Contains(s.listed, t.Name):
			unlisted = append(unlisted, t.Name)
		case t.LacksHashes:
			return pgread.Blocked("Shovel's integration %s selects no header field, so it never notices a reorg; add block_time to its block fields and its table, "+
				"and index again, since it may have kept orphans", t.Name)
		case t.HasBatches:
			return pgread.Blocked("Shovel's integration %s has written several blocks at once near the head, and a reorg would leave their orphans; "+
				"set the source's batch_size to 1, after which this clears within 200 blocks", t.Name)
		}
	}
	for _, name := range s.listed {
		if !slices.Contains(started, name) {
			return notYet("Shovel's integration %s has written no block of the source %s; wait for it to start, unless a name is misspelt", name, s.source)
		}
	}
	return vetUnlisted(ctx, pool, c, unlisted)
}

// vetUnlisted finds an integration whose rows would come after the head has passed them.
func vetUnlisted(ctx context.Context, pool *pgxpool.Pool, c *catalog, unlisted []string) error {
	writers := c.each(" UNION ALL ", func(_ int, t *table) string {
		if !t.has(integrationColumn) {
			return ""
		}
		return "SELECT name, " + literal(t.Name) + " FROM unnest($1::text[]) unlisted (name), LATERAL (SELECT " + t.fromSQL("IS NOT NULL") + " AND r.ig_name = name LIMIT 1) found"
	})
	if writers == "" || unlisted == nil {
		return nil
	}
	var name, written string
	err := reads.Run(ctx, pool, func(db *pgtx.Tx) error { return db.QueryRow(ctx, writers+" LIMIT 1", unlisted).Scan(&name, &written) })
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	return pgread.Blocked("Shovel's integration %s writes %s and is not listed, so its rows would be missed; "+
		"add it to integrations in the indexer's file, or keep its rows out with the table's where", name, written)
}
