package indexer

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// stream reads for one subscriber or one tail, as the steps of its loop.
type stream struct {
	pgread.Loop[position, *window]
	source *source
	isTail bool
	// connection is nil unless it is a tail that has one of its own.
	connection *pgread.Dedicated

	filter     filter.Filter
	byTable    map[string]filter.Filter
	start      driver.Start
	reversible bool

	catalog *catalog
	// rows is nil unless the filter looks at columns. It was made with the catalog resolvedIn.
	rows       *columns.Filter
	resolvedIn *catalog
	// The last read that found all there is ended at tipPlace.
	tipPlace reader.Place
	// hasFailed says that a read has failed, so that every later one looks through a bounded span.
	hasFailed bool
	// presented is the last cursor that it has had from a tail.
	presented reader.Cursor
}

func (s *source) newStream() *stream {
	created := &stream{source: s}
	created.Loop = pgread.Loop[position, *window]{Pool: s.pool, Steps: created, Remedies: remedies, Kind: reads, Span: pgread.NewSpan(s.options.HistoryBlocks)}
	return created
}

func (s *stream) Close() error {
	if s.connection != nil {
		s.connection.Close()
	}
	return nil
}

func (*stream) Decode(cursor reader.Cursor) (position, error) { return decodePosition(cursor) }

func (s *stream) Prepare(ctx context.Context, starting bool) error {
	catalogAge, vettingAge := anyCatalog, checkInterval
	if starting {
		catalogAge, vettingAge = freshCatalog, freshCatalog
	}
	// The hub may ask for the stream's filter after a failure, which needs the last catalog.
	c, err := s.source.loadCatalog(ctx, catalogAge)
	if err != nil {
		return err
	}
	s.catalog = c
	if err := s.source.vet(ctx, c, vettingAge); err != nil {
		return err
	}
	return s.resolveWhere(ctx)
}

func (s *stream) Finish(ctx context.Context, batch driver.Batch, err error) error {
	if errors.Is(err, errNoStatus) {
		// A preset may know who has not started.
		err = cmp.Or(s.source.vet(ctx, s.catalog, 0), err)
	}
	if err != nil {
		if _, isCoded := errors.AsType[*reader.Error](err); !isCoded {
			s.source.catalog.Store(nil)
			s.hasFailed = true
		}
		return explain(err)
	}
	if batch.State == driver.AtTip {
		s.tipPlace = batch.End.Place
	}
	return nil
}

func (s *stream) Look(ctx context.Context, db *pgtx.Tx, at *position) (*window, error) {
	return s.source.look(ctx, db, s.catalog, func(w *window) bool {
		if at == nil {
			// A stream that is about to read rows which the census has missed would later be told that they had appeared.
			return (s.start.Kind == driver.Oldest || s.start.Kind == driver.AtPosition) && w.hasRested(10)
		}
		// Another instance may have counted more lately.
		isComparable := at.edition == s.source.edition && at.countedAfter == w.census.after && at.final >= w.from && at.final <= w.head
		return isComparable && at.counted != w.counted(at.final) && at.madeAt >= w.census.takenAt && w.hasRested(0)
	})
}

func (s *stream) Locate(ctx context.Context, db *pgtx.Tx, w *window) (driver.Batch, error) {
	after, floor := s.reach(w), int64(0)
	switch {
	case s.start.Kind == driver.Oldest:
		var first *int64
		if err := db.QueryRow(ctx, s.catalog.nextSQL, w.oldest-1).Scan(&first); err != nil {
			return driver.Batch{}, err
		}
		// A fork may yet bring rows to the blocks that are not final.
		after = min(after, max(w.oldest-1, min(*cmp.Or(first, &w.head)-1, w.final)))
	case s.start.Kind == driver.AtPosition && s.start.Position < w.oldest:
		return driver.Batch{}, historyUnavailable(w.oldest)
	case s.start.Kind == driver.AtPosition:
		after, floor = min(after, s.start.Position-1), s.start.Position
	case w.kept < w.highest || w.ahead > max(w.head, 0):
		return driver.Batch{}, notYet("the indexer has gone back to block %d, and a start from now would get old rows; wait until it has caught up with block %d, "+
			"give start_block, or restart pgfeed if the chain is a new one", w.head, max(w.highest, w.ahead))
	}
	batch := s.batchAt(w, reader.EndOf(after), w.final)
	batch.End.Floor = floor
	return batch, nil
}

// reach is the last block that the stream may read.
func (s *stream) reach(w *window) int64 {
	if s.reversible {
		return w.head
	}
	return w.final
}

// batchAt returns a batch without events. Its final block never goes back behind the one that was promised.
func (s *stream) batchAt(w *window, end reader.Place, promised int64) driver.Batch {
	batch := driver.Batch{End: s.source.positionAt(w, end, max(promised, w.final)).cursor(), Status: s.source.statusOf(w.indexerStatus), FromLog: end.Block > w.final}
	if end.WholeBlock() >= s.reach(w) || end.Block > s.reach(w) {
		batch.State = driver.AtTip
	}
	return batch
}

// Shortcut serves a tail that has kept up, in one statement.
func (s *stream) Shortcut(ctx context.Context, at position, maxBytes int) (batch driver.Batch, done bool, err error) {
	old := s.source.window.Load()
	if s.connection == nil || old == nil || at.Place != s.tipPlace || at.WholeBlock() != at.Block || !s.Rows.ExpectsSmall() {
		return batch, false, nil
	}
	var (
		found   lookResult
		isSmall bool
		places  []int64
		data    [][]byte
	)
	plan := planLook(old)
	query := s.source.query(&found, s.catalog, plan, &isSmall, (*pgtype.FlatArray[int64])(&places), &data)
	query.SQL, query.Arguments = s.catalog.tipSQL, append(query.Arguments, at.Block, s.reversible)
	if err := s.connection.Send(ctx, s.Pool, query); err != nil {
		return batch, false, err
	}
	w := found.extend(old, plan)
	if w == nil {
		return batch, false, nil
	}
	if s.source.publish(old, w); w.isCensusDue() {
		return batch, false, nil
	}
	// Whatever is unusual is left to the ordinary read, as are rows that would need a mark.
	batch, readOn, failure := s.Verify(ctx, nil, w, at)
	if failure != nil || at.Block < w.anchorAfter(max(at.final, w.final)) || batch.State == driver.Ahead || !isSmall {
		return driver.Batch{}, false, nil
	}
	if !readOn {
		return batch, true, nil
	}
	c := s.newChunk(w, at, maxBytes)
	for i := 0; i < len(data) && !c.full(); i++ {
		c.add(reader.Place{Block: places[3*i], Seq: places[3*i+1]}, int(places[3*i+2]), 0, 0, data[i])
	}
	return c.finish(min(s.reach(w), at.Block+tipBlocks)), true, nil
}
