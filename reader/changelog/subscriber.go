package changelog

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// subscriber reads for one stream, and makes that stream's messages of a tail's events.
type subscriber struct {
	logReader
	// filter has its tables and its where as the client wrote them until isResolved.
	filter     filter.Filter
	byTable    map[string]filter.Filter
	isResolved bool
	included   driver.Include
	start      driver.Start
	askedAt    time.Time
	// resumed is the position of the start, if that is a cursor.
	resumed position
	// isCopy says that it began with a snapshot, and hears of DDL in no other way.
	isCopy bool
	// rows is nil unless it looks at columns or has a guard, and until its filter is resolved.
	rows *rowFilter
	// guard is nil unless its access depends on the rows of tables.
	guard *guard
	// presented is the last cursor that it has had from a tail.
	presented reader.Cursor
	// span is how many rows a read of a filtered snapshot looks through.
	span pgread.Span
	// rowBytes is the mean of its snapshot's last page.
	rowBytes int
}

func (s *source) Open(query driver.Query) (driver.Reader, error) {
	created, err := s.newSubscriber(query)
	if err != nil {
		return nil, err
	}
	created.byTable, created.guard = maps.Clone(query.ByTable), newGuard(query)
	s.formsInUse.Or(1 << created.form())
	s.views.Add(query.Filter.Columns())
	for _, f := range query.ByTable {
		s.views.Add(f.Columns())
	}
	return created, nil
}

func (s *source) newSubscriber(query driver.Query) (created *subscriber, err error) {
	created = &subscriber{logReader: logReader{source: s}, filter: query.Filter, included: query.Include, start: query.Start, askedAt: query.AskedAt, span: pgread.NewSpan(maxScan)}
	if query.Start.Resumes() {
		created.resumed, err = decodePosition(query.Start.Cursor)
	}
	// A queue that feeds a copy can include schema. Any other must not end at a rename.
	created.isCopy = (query.Start.Kind == driver.Snapshot || created.resumed.isCopy) && !query.Include.Has(driver.IncludeSchema) && !query.IsForQueue
	return created, err
}

func (s *subscriber) Filter() filter.Filter { return s.filter }

func (s *subscriber) form() form {
	if s.isCopy {
		return form(s.included&includedForms) | copyForm
	}
	return form(s.included & includedForms)
}

// names returns the stream's tables, or nil for all.
func (s *subscriber) names() []string { return s.filter.Values(tables) }

// concerns reports whether the stream has a table. An empty name stands for every table.
func (s *subscriber) concerns(table string) bool {
	if list := s.filter.In(tables); list != nil && table != "" {
		return list.Keys().Has(table)
	}
	return true
}

func (s *subscriber) Read(ctx context.Context, after reader.Cursor, maxBytes int) (driver.Batch, error) {
	from, err := decodePosition(after)
	if err != nil {
		return driver.Batch{}, err
	}
	s.presented = reader.Cursor{}
	return s.read(ctx, 0, func(state *store.State) (driver.Batch, error) {
		if isAhead(state, from) {
			return s.batch(state, nil, from), nil
		}
		start, err := s.locate(ctx, state, from)
		if err == nil {
			// A reader on a replica is never started.
			err = s.prepare(ctx, state, from)
		}
		if err != nil {
			return driver.Batch{}, err
		}
		if stay, err := s.clear(ctx, state, from); stay != nil {
			return *stay, err
		}
		if from.snapshot != nil {
			return s.readSnapshot(ctx, state, start, from, maxBytes)
		}
		p := s.newPresenter(state, from)
		p.room, start.OpenTx = maxBytes, from.openTx
		end, err := s.walk(ctx, state, start, s.names(), p.visit)
		at := p.finish(positionOf(end))
		// What comes before an obstacle is delivered first.
		if err != nil || p.obstacle != nil && at.micros == from.micros && len(p.messages) == 0 {
			return driver.Batch{}, cmp.Or(err, p.obstacle)
		}
		batch := s.batch(state, p.messages, at)
		switch {
		case !s.guard.hasStop():
		case !s.guard.isChanged && p.isStopped:
			batch.State = driver.Pending
		case s.guard.isChanged && len(p.messages) == 0 && (p.isStopped || batch.State != driver.More):
			return driver.Batch{}, driver.ErrAccessChanged
		case s.guard.isChanged:
			batch.State = driver.More
		}
		return batch, nil
	})
}

// prepare fits the stream's filter to the shapes that its tables have at a position.
func (s *subscriber) prepare(ctx context.Context, state *store.State, at position) error {
	if err := s.resolve(ctx, state); err != nil || s.rows == nil {
		return err
	}
	if err := s.rows.bind(ctx, s.source.lookUp(state), s.names(), at.micros); err != nil {
		return err
	}
	if at.seq < s.rows.oldAfter {
		return lacksOldValues(s.rows.oldAfter)
	}
	return s.rows.refusal
}
