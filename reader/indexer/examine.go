package indexer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// Examine implements [driver.Examiner].
func (s *source) Examine(ctx context.Context) (findings []driver.Finding) {
	c, err := s.loadCatalog(ctx, freshCatalog)
	if err != nil {
		return []driver.Finding{{Check: "tables", Err: explain(err)}}
	}
	findings = append(findings, s.examineStatus(ctx, c))
	for i := range c.tables {
		t := &c.tables[i]
		findings = append(findings, t.examineIndex(), s.examineOrder(ctx, t))
		findings = slices.Concat(findings, s.examineDigits(ctx, t), t.examineColumns())
	}
	return findings
}

func (s *source) examineStatus(ctx context.Context, c *catalog) driver.Finding {
	var (
		found   lookResult
		missing *string
		first   *int64
	)
	err := reads.Send(ctx, s.pool, func(batch *pgx.Batch) {
		s.query(&found, c, lookNowhere).AddTo(batch)
		batch.Queue(c.nextSQL, -1).QueryRow(func(row pgx.Row) error { return row.Scan(&first) })
		batch.Queue("SELECT min(name) FROM unnest($1::text[]) name WHERE to_regclass(name) IS NULL", s.config.commits).
			QueryRow(func(row pgx.Row) error { return row.Scan(&missing) })
	})
	finding := driver.Finding{Check: "status", Err: explain(err), IsWarning: true}
	switch {
	case err == nil && missing != nil:
		finding.Err = misfit("commits: there is no table %s", *missing)
	case found.hasOddFinal:
		finding.Text = "its final is NULL, so that nothing is final, or above its head, so that everything is; check the query"
	case found.head < found.oldest && first != nil:
		finding.Text = "it has no head, although the tables have rows; check the query"
	default:
		finding.IsWarning, finding.Text = false, fmt.Sprintf("the head is %d, and the final block %d", found.head, found.final)
	}
	return finding
}

// placeSQL spells the block and the order as an index's columns.
func (t *table) placeSQL() string {
	var parts []string
	for _, part := range t.place() {
		if t.has(part.name) {
			parts = append(parts, quote(part.name))
		} else {
			parts = append(parts, "("+part.name+")")
		}
	}
	return strings.Join(parts, ", ")
}

func (t *table) examineIndex() driver.Finding {
	found := driver.Finding{Check: "indexes", Text: fmt.Sprintf("%s has an index on %s", t.Name, t.block.name)}
	// An index may begin with the column of the table's own condition, such as the chain's.
	serves := func(i index) bool {
		position := slices.IndexFunc(i.Columns, func(key string) bool { return isSameKey(key, t.block.name) })
		return position == 0 || position == 1 && strings.Contains(t.conditionSQL, i.Columns[0])
	}
	switch {
	case t.Kind == "v":
		found.Text = fmt.Sprintf("%s is a view; the table behind it needs an index on %s", t.Name, t.block.name)
	case !slices.ContainsFunc(t.Indexes, serves):
		found.IsWarning = true
		found.Text = fmt.Sprintf("every read scans %s; have the indexer declare an index, or run CREATE INDEX CONCURRENTLY ON %s (%s)", t.Name, t.sqlName(), t.placeSQL())
	}
	return found
}

// findAmongLatest returns a block for which a query about the table's latest rows, as r, gives one, or nil.
func (s *source) findAmongLatest(ctx context.Context, t *table, query func(latest string) string) (block *int64, err error) {
	const sampleRows = 100_000
	latest := fmt.Sprintf("(SELECT r.* %s ORDER BY %s DESC LIMIT %d) r", t.fromSQL("IS NOT NULL"), t.blockSQL(), sampleRows)
	err = reads.Run(ctx, s.pool, func(db *pgtx.Tx) error {
		return db.QueryRow(ctx, "SELECT ("+query(latest)+" LIMIT 1)::bigint").Scan(&block)
	})
	return block, explain(err)
}

func termsSQL(terms []term) string {
	parts := make([]string, len(terms))
	for i, part := range terms {
		parts[i] = part.sql
	}
	return strings.Join(parts, ", ")
}

// examineOrder looks among the latest rows where no index settles the matter.
func (s *source) examineOrder(ctx context.Context, t *table) driver.Finding {
	found := driver.Finding{Check: "order", Text: fmt.Sprintf("an index keeps the order of %s unique", t.Name)}
	if t.isOrderUnique() {
		return found
	}
	shared, err := s.findAmongLatest(ctx, t, func(latest string) string {
		return "SELECT " + t.blockSQL() + " FROM " + latest + " GROUP BY " + termsSQL(t.place()) + " HAVING count(*) > 1"
	})
	found.Text, found.Err = fmt.Sprintf("no two of the latest rows of %s have the same %s", t.Name, t.placeSQL()), err
	if shared != nil {
		found.Err = fmt.Errorf("the order of %s is not unique: rows of block %d have the same %s, and so go by their key and not as the chain has them; "+
			"add a column to order, unless the indexer has written a log twice", t.Name, *shared, t.placeSQL())
	}
	return found
}

// examineDigits finds text such as 12-10-0, whose numbers but the last are sorted as text.
func (s *source) examineDigits(ctx context.Context, t *table) (findings []driver.Finding) {
	for i, part := range t.order {
		if part.Category != "S" {
			continue
		}
		rank := "rank() OVER (PARTITION BY " + termsSQL(t.place()[:i+1]) + " ORDER BY "
		block, err := s.findAmongLatest(ctx, t, func(latest string) string {
			return "SELECT block FROM (SELECT " + t.blockSQL() + " AS block, " + rank + sortKeySQL(part.sql+` COLLATE "C"`) + ") <> " +
				rank + "regexp_split_to_array(" + part.sql + "::text, '[^0-9]')::numeric[]) AS is_misplaced FROM " + latest +
				" WHERE " + part.sql + "::text ~ '^[0-9]+([-_:./#][0-9]+)+$') ranked WHERE is_misplaced"
		})
		if block != nil {
			err = fmt.Errorf("%s of %s has several numbers, which sort wrongly as text in block %d; order by each of them, as in \"split_part(%[1]s, '-', 2)::bigint\"",
				part.name, t.Name, *block)
		}
		if err != nil {
			findings = append(findings, driver.Finding{Check: "order", Err: err})
		}
	}
	return findings
}

func (t *table) examineColumns() (findings []driver.Finding) {
	binary := slices.DeleteFunc(slices.Sorted(maps.Keys(t.Columns)), func(name string) bool { return t.Columns[name].Name != "bytea" })
	if len(binary) > 0 {
		findings = append(findings, driver.Finding{Check: "columns", Text: fmt.Sprintf(
			`%s has bytes in %.300s; a filter takes them as 0xab, and they arrive as \xab`, t.Name, strings.Join(binary, ", "))})
	}
	// A contract that logs in every block hides this from the preset's own check.
	if t.scope["src_name"] != "" && t.has(integrationColumn) && !t.has("block_time") {
		findings = append(findings, driver.Finding{Check: "columns", IsWarning: true, Text: fmt.Sprintf(
			"%s has no column block_time; Shovel never notices a reorg unless each integration selects a header field such as that", t.Name)})
	}
	return findings
}
