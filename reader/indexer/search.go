package indexer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// direction is what a block's number changes by from one to the next.
type direction int64

const (
	forwards  direction = 1
	backwards direction = -1
)

func (d direction) sql() string {
	if d == backwards {
		return " DESC"
	}
	return ""
}

const (
	// Up to this many values are each looked up in an index. More of them mostly match soon enough without.
	fewValues = 256
	// A range of up to this many blocks is looked through whole.
	fewBlocks = 256
)

// findBlocks returns the blocks that have the stream's next rows, from first towards last, and the block through which it has looked.
// A row's place depends on all the others of its block, so only whole blocks can be numbered.
func (s *stream) findBlocks(ctx context.Context, db *pgtx.Tx, way direction, first, last int64, maxRows int) (blocks []int64, through int64, err error) {
	began, length := time.Now(), (last-first)*int64(way)+1
	keys, isOrdered := s.searchKeys(length)
	if s.rows != nil && !isOrdered {
		length = min(length, s.Span.Width())
	}
	through = first + (length-1)*int64(way)

	var arguments filter.Arguments
	span := "BETWEEN " + arguments.Add(min(first, through)) + "::bigint AND " + arguments.Add(max(first, through)) + "::bigint"
	limit := " LIMIT " + arguments.Add(maxRows)
	candidates := s.catalog.each(" UNION ALL ", func(i int, t *table) string {
		if !s.has(t.Name) || err != nil {
			return ""
		}
		lookUp := func(key *filter.Where, values string) string {
			condition := s.whereSQL(t, &arguments, key)
			if key != nil {
				condition += " AND " + t.Columns[key.Path].equalsSQL(key.Path, values)
			}
			return fmt.Sprintf("(SELECT %s::bigint AS block %s AND %s ORDER BY %[1]s%[4]s)", t.blockSQL(), t.fromSQL(span), condition, way.sql()+limit)
		}
		if keys[i] == nil {
			return lookUp(nil, "")
		}
		var searches []string
		for _, key := range keys[i] {
			typeSQL := t.Columns[key.Path].SQL
			if isOrdered {
				searches = append(searches, "(SELECT found.block FROM ("+t.spellingsSQL(key, &arguments)+") spellings (spelling), LATERAL "+lookUp(key, "spelling::"+typeSQL)+" found)")
				continue
			}
			// The planner needs the values themselves to choose between that index and the one on the block.
			var (
				spellings []string
				own       filter.Arguments
			)
			if err = db.QueryRow(ctx, "SELECT ARRAY("+t.spellingsSQL(key, &own)+")", own...).Scan(&spellings); err != nil {
				break
			}
			searches = append(searches, lookUp(key, "ANY ("+arguments.Add(spellings)+"::text[]::"+typeSQL+"[])"))
		}
		return strings.Join(searches, " UNION ALL ")
	})
	if err == nil && s.rows != nil && !isOrdered {
		err = planAnew(ctx, db)
	}
	var isCut bool
	if err == nil {
		err = db.QueryRow(ctx, `SELECT coalesce(array_agg(DISTINCT block ORDER BY block`+way.sql()+`), '{}'), count(*) = $3
			FROM (SELECT block FROM (`+candidates+`) candidates ORDER BY block`+way.sql()+limit+`) first_rows`, arguments...).Scan(&blocks, &isCut)
	}
	if err != nil || !isCut {
		s.Span.Exhausted(time.Since(began))
		return blocks, through, err
	}
	// The last block may not fit, and the next read would then number its rows again. A page would rather be whole at once.
	if way == forwards {
		blocks = blocks[:max(1, len(blocks)-1)]
	}
	through = blocks[len(blocks)-1]
	s.Span.Filled((through-first)*int64(way) + 1)
	return blocks, through, nil
}

// planAnew is for the rest of a transaction whose best plans depend on their values.
func planAnew(ctx context.Context, db *pgtx.Tx) error {
	return db.QueryRow(ctx, "SELECT "+pgtx.Set("plan_cache_mode", "force_custom_plan")).Scan(nil)
}

// searchKeys returns, by a table's number, lists whose values its indexes find, and of which each of the stream's rows passes one.
// IsOrdered says that each of the stream's tables has such lists whose indexes go on with the block, so that no range is too long.
func (s *stream) searchKeys(blocks int64) (keys map[int][]*filter.Where, isOrdered bool) {
	if s.rows == nil || blocks <= fewBlocks {
		return nil, false
	}
	keys, isOrdered = map[int][]*filter.Where{}, !s.hasFailed
	for i := range s.catalog.tables {
		t := &s.catalog.tables[i]
		if !s.has(t.Name) {
			continue
		}
		for _, branch := range s.filterOf(t).Branches() {
			key, hasOrder := t.searchKey(branch)
			if isOrdered = isOrdered && hasOrder; key == nil {
				keys[i] = nil
				break
			}
			if !slices.Contains(keys[i], key) {
				keys[i] = append(keys[i], key)
			}
		}
	}
	return keys, isOrdered
}

// searchKey returns nil if no index is better than what the planner finds by itself.
func (t *table) searchKey(branch filter.Branch) (key *filter.Where, hasOrder bool) {
	for _, term := range branch {
		w := term.List
		hex, _ := splitHex(t.Columns[w.Path].Base, w.Values)
		switch {
		case term.HasElements || len(w.Values) > fewValues || hex != nil && t.Columns[w.Path].FirstCase == "":
		case t.hasIndexOn(w.Path, t.block.name):
			return w, true
		case hex != nil && t.hasIndexOn(w.Path):
			key = w
		}
	}
	return key, false
}

func (t *table) hasIndexOn(first ...string) bool {
	return slices.ContainsFunc(t.Indexes, func(i index) bool {
		return i.IsPlain && slices.EqualFunc(i.Columns[:min(len(first), len(i.Columns))], first, isSameKey)
	})
}

// spellingsSQL returns a filter's values as a column may have them. A hexadecimal one can have any of its letters as capitals.
// All such spellings lie between two of them, so the index is searched there, and the range is split at one letter after another until it has one value or none.
func (t *table) spellingsSQL(w *filter.Where, arguments *filter.Arguments) string {
	c := t.Columns[w.Path]
	hex, rest := splitHex(c.Base, w.Values)
	plain := "SELECT unnest(" + arguments.Add(rest) + "::text[])"
	if hex == nil {
		return plain
	}
	bounds := []any{"upper(rest)", "rest"}
	if c.FirstCase == "lower" {
		slices.Reverse(bounds)
	}
	edge := func(way direction) string {
		name := "r." + quote(w.Path)
		return fmt.Sprintf(`(SELECT %s::text COLLATE "default" FROM %s r WHERE %[1]s BETWEEN (begun || %[3]s)::%[5]s AND (begun || %[4]s)::%[5]s ORDER BY %[1]s%[6]s LIMIT 1)`,
			name, t.sqlName(), bounds[0], bounds[1], c.SQL, way.sql())
	}
	return plain + ` UNION (
		WITH RECURSIVE ranges (begun, rest, least_found, greatest_found) AS (
			SELECT '', value, '', '?' FROM unnest(` + arguments.Add(hex) + `::text[]) value
			UNION ALL
			SELECT begun, rest, ` + edge(forwards) + `, ` + edge(backwards) + ` FROM (
				SELECT begun || piece AS begun, substr(rest, length(piece) + 1) AS rest
				FROM ranges, substring(rest FROM '^[0-9]*[a-x]?') next, LATERAL (SELECT next UNION SELECT upper(next)) pieces (piece)
				WHERE least_found <> greatest_found AND rest <> '' OFFSET 0) split)
		SELECT least_found FROM ranges WHERE least_found = greatest_found AND lower(least_found) = lower(begun || rest))`
}
