package indexer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

var errOtherRows = errors.New("the cursor does not fit the integrations that it was made with")

// carryOver takes a position from before tables or integrations were added to the file.
// It verifies that as the earlier file would have, and returns the same place under the present one.
func (s *stream) carryOver(ctx context.Context, db *pgtx.Tx, w *window, at position) (driver.Batch, error) {
	earlier := s.source.variantOf(variant{at.edition, s.source.confirmations})
	if earlier == nil {
		return driver.Batch{}, generationChanged("the tables in the indexer's file, or their order, are not those that the cursor was made with")
	}
	batch, err := s.verifyUnder(ctx, db, earlier, at)
	if err != nil && reader.Classify(err) == reader.LostPosition && at.generation == s.source.generation {
		return driver.Batch{}, errOtherRows
	}
	if err != nil || batch.State == driver.Ahead {
		return driver.Batch{State: driver.Ahead, Status: s.source.statusOf(w.indexerStatus)}, err
	}
	end, isFork, exact := batch.End.Place, len(batch.Events) > 0, true
	if isFork {
		exact = batch.Events[0].Value.(reader.Fork).Exact
	}

	first, err := s.firstAdded(ctx, db, w, earlier.config, end.Block)
	isBlank, isLost := batch.IsBlank, first <= end.Block && (first <= at.final || !s.reversible)
	var mark int64
	switch {
	case err != nil:
		return driver.Batch{}, err
	case first <= end.Block && !isLost:
		end, isFork = reader.EndOf(first-1), true
	case end.WholeBlock() < end.Block:
		// The new rows of this block have taken some of the numbers.
		err = db.QueryRow(ctx, "SELECT seq, "+s.catalog.markOfRowSQL()+" FROM ("+
			s.catalog.numberedSQL("= $1::bigint", func(t *table) string { return s.wasInSQL(earlier.config, t) })+
			") numbered WHERE data IS NOT NULL ORDER BY seq OFFSET least($2::bigint, 2147483647) LIMIT 1", end.Block, end.Seq).Scan(&end.Seq, &mark)
		if errors.Is(err, pgx.ErrNoRows) {
			err = pgread.ErrDamagedCursor
		}
	}
	batch = s.batchAt(w, end, at.final)
	if end.Block <= w.anchorAfter(batch.End.Final) {
		batch.End = withMark(batch.End, mark)
	}
	if batch.IsBlank = isBlank; isLost && err == nil {
		return driver.Batch{}, rowsMissed(first, batch.End, "a table or an integration that was added to the indexer's file has rows before the cursor")
	}
	if isFork {
		batch.Events, batch.State = []*driver.Event{driver.NewFork(batch.End, exact)}, driver.More
	}
	return batch, err
}

func (s *stream) verifyUnder(ctx context.Context, db *pgtx.Tx, earlier *source, at position) (batch driver.Batch, err error) {
	old := earlier.newStream()
	old.reversible = s.reversible
	if old.catalog, err = s.catalog.under(earlier.config); err != nil {
		return batch, err
	}
	w, err := old.Look(ctx, db, &at)
	if err == nil {
		batch, _, err = old.Verify(ctx, db, w, at)
	}
	return batch, err
}

func (c *Config) lists(t *table) bool {
	return slices.ContainsFunc(c.tables, func(listed tableConfig) bool { return listed.Name == t.Name })
}

// wasInSQL holds for the rows of a table that an earlier file had.
func (s *stream) wasInSQL(earlier *Config, t *table) string {
	switch added := s.source.config.addedSince(earlier); {
	case !earlier.lists(t):
		return "false"
	case added != nil && t.has(integrationColumn):
		return notWrittenBySQL(added)
	}
	return "true"
}

// firstAdded returns the first block up to some other in which the stream has rows that an earlier file had not, or noBlock.
// A stream that names a new table has changed its filter, and expects none of that table's past.
func (s *stream) firstAdded(ctx context.Context, db *pgtx.Tx, w *window, earlier *Config, through int64) (first int64, err error) {
	const mostRows = 100_000
	var arguments filter.Arguments
	added, upTo := s.source.config.addedSince(earlier), "<= "+arguments.Add(through)+"::bigint"
	rows := s.catalog.each(" UNION ALL ", func(_ int, t *table) string {
		isNew := "true"
		switch {
		case !s.has(t.Name), !earlier.lists(t) && s.filter.Has(s.source.tables):
			return ""
		case !earlier.lists(t):
		case added == nil || !t.has(integrationColumn):
			return ""
		default:
			isNew = writtenBySQL(added)
		}
		return fmt.Sprintf("SELECT %s::bigint AS block, %s AS is_wanted %s AND %s", t.blockSQL(), s.whereSQL(t, &arguments, nil), t.fromSQL(upTo), isNew)
	})
	if rows == "" {
		return noBlock, nil
	}
	if err := planAnew(ctx, db); err != nil {
		return 0, err
	}
	err = db.QueryRow(ctx, fmt.Sprintf(`SELECT CASE count(*) WHEN %d THEN %d ELSE coalesce(min(block) FILTER (WHERE is_wanted), %d) END FROM (%s LIMIT %[1]d) added`,
		mostRows, w.oldest, noBlock, rows), arguments...).Scan(&first)
	return first, err
}
