package changelog

import (
	"context"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// subscriber reads for one stream, and makes that stream's messages of a tail's events.
type subscriber struct {
	logReader
	// filter has its tables and its where as the client wrote them until isResolved.
	filter     filter.Filter
	isResolved bool
	included   driver.Include
	start      driver.Start
	// resumed is the position of the start, if that is a cursor.
	resumed position
	// columnsAt is the time in the log at which the filter's columns are meant, or 0 for the present.
	columnsAt int64

	isStarting bool
	// isEarly says that some of what was committed before the start had yet to be numbered.
	isEarly bool
	// rows is nil unless the filter has where, and until that is resolved.
	rows *rowFilter
	// masks are those of its last read. A tail may have read their changes before they were set.
	masks masks
}

func (s *source) Open(query driver.Query) (driver.Reader, error) {
	s.formsInUse.Or(1 << (query.Include & forms))
	return s.newSubscriber(query)
}

func (s *source) newSubscriber(query driver.Query) (*subscriber, error) {
	created := &subscriber{filter: query.Filter, included: query.Include, start: query.Start}
	created.logReader = s.newLogReader(created)
	if err := created.Resume(query.Start); err != nil || !query.Start.Resumes() {
		return created, err
	}
	created.resumed, _ = decodePosition(query.Start.Cursor) // Resume has checked it.
	if created.resumed.snapshot == nil {
		created.columnsAt = created.resumed.through()
	}
	return created, nil
}

func (s *subscriber) Filter() filter.Filter { return s.filter }

func (s *subscriber) Prepare(ctx context.Context, starting bool) (err error) {
	s.isStarting = starting
	if starting {
		return s.prepareStart(ctx)
	}
	// A reader on a replica is never started.
	if err := s.resolve(ctx); err != nil {
		return err
	}
	s.encoding, err = s.source.encoding(ctx)
	return err
}

func (s *subscriber) Finish(ctx context.Context, batch driver.Batch, err error) error {
	switch {
	case err != nil:
		return err
	case s.isStarting:
		return s.checkTables(ctx, batch.End)
	case s.rows != nil && s.rows.isStale:
		return s.renewRowFilter(ctx)
	}
	return nil
}

// followsSchema is true of a stream that includes changes of schema, or whose filter they may break.
func (s *subscriber) followsSchema() bool {
	return s.included.Has(driver.IncludeSchema) || s.filter.ReadsData()
}

func (s *subscriber) scan() scan {
	wanted := scan{condition: s.changesSQL, form: s.included, columns: s.included, stopsAtSchema: s.followsSchema()}
	if s.rows != nil {
		wanted.columns |= driver.IncludeOld
	}
	return wanted
}

func (s *subscriber) Look(ctx context.Context, db *pgtx.Tx, at *position) (view, error) {
	return s.look(ctx, db, at, s.scan())
}

func (s *subscriber) Verify(_ context.Context, _ *pgtx.Tx, v view, at position) (batch driver.Batch, readOn bool, err error) {
	state := s.stateAt(v, at)
	at = s.own(at, at)
	return v.batch(at, state), state == driver.More, s.verify(v, at)
}

// verify also ends a stream that stands right before a loss of one of its tables.
func (s *subscriber) verify(v view, at position) error {
	if err := v.verify(at); err != nil || v.isBehind(at) {
		return err
	}
	s.masks = v.masks
	if s.rows != nil && at.seq < s.rows.oldAfter {
		return lacksOldValues(s.rows.oldAfter)
	}
	n := v.notice
	if v.isAtNotice(at) && n.reason != "" && !s.included.Has(driver.IncludeResets) && s.concerns(n.table) {
		return v.lost(n)
	}
	if s.rows != nil {
		return s.checkMasks(v, at)
	}
	return nil
}

func (s *subscriber) Shortcut(ctx context.Context, at position, maxBytes int) (batch driver.Batch, done bool, err error) {
	if !s.filter.PassesAll() {
		return driver.Batch{}, false, nil
	}
	c, done, err := s.readSmall(ctx, at, s.scan(), maxBytes)
	if c != nil {
		err = s.verify(c.view, at)
	}
	if err != nil || !done {
		return driver.Batch{}, false, err
	}
	batch, err = s.finish(c)
	return batch, true, err
}

func (s *subscriber) Chunk(ctx context.Context, db *pgtx.Tx, v view, at position, maxBytes int) (_ driver.Batch, err error) {
	c := s.newChunk(v, at, s.scan(), maxBytes)
	if at.snapshot != nil {
		err = s.readSnapshot(ctx, db, c)
	} else {
		err = s.readLog(ctx, db, c)
	}
	if err != nil {
		return driver.Batch{}, err
	}
	return s.finish(c)
}

// finish turns a chunk into the stream's own messages.
func (s *subscriber) finish(c *chunk) (driver.Batch, error) {
	for i := 0; s.rows != nil && i < len(c.events); i++ {
		switch value := c.events[i].Value.(type) {
		case *Change:
			if value.entry.change.lacksOld() {
				return driver.Batch{}, lacksOldValues(value.LocalSeq)
			}
		case Schema:
			if s.concerns(value.Table) {
				s.rows.isStale, s.columnsAt = true, c.at.noticedAt
			}
		}
	}
	return c.batch(s.present(c.from, c.at, c.view.head.seq, c.events)), nil
}
