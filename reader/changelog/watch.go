package changelog

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// maxAnswerValues is the most that a subquery may give.
const maxAnswerValues = 10_000

// watch is the answer to a subquery, with what it takes to notice its change. Streams share it, and it never changes.
type watch struct {
	answer filter.Answer
	// rows passes those that the subquery reads. It holds for later shapes too, until one changes the rows.
	rows *binding
	// selector finds its column in a row, or is empty if it has none.
	selector string
	// The answer shows all that the log had through askedAfter, in that epoch. It may show some later changes too.
	epoch      string
	askedAfter int64
	answeredAt time.Time
}

func (w *watch) Answer() filter.Answer { return w.answer }

// given is what one row gives a subquery.
type given struct {
	value           string
	isGiven, isNull bool
}

func (w *watch) givenBy(row []byte) given {
	if isGiven := w.rows.passes(row); !isGiven || w.selector == "" {
		return given{isGiven: isGiven}
	}
	value, isScalar := filter.Text(gjson.Get(filter.Data(row), w.selector))
	return given{value, true, !isScalar}
}

func (w *watch) has(g given) bool {
	_, found := slices.BinarySearch(w.answer.Values, g.value)
	return g.isNull && w.answer.HasNull || !g.isNull && found
}

// isChangedBy reports whether an entry adds a value that the answer lacks, or takes one that it has. Another row may still give that
// value, which only costs a new start. With isUnknown the answer at that time is not known, so any value that comes or goes counts.
func (w *watch) isChangedBy(stored *segment.Entry, isUnknown bool) bool {
	switch {
	case stored.Table != w.rows.table.Name && stored.Table != "":
		return false
	case stored.Notice != nil:
		return stored.Kind == segment.Loss || stored.Notice.ChangesRows
	case stored.LacksOld():
		return true
	}
	was, is := w.givenBy(stored.Old), w.givenBy(stored.Data)
	return was != is && (isUnknown || was.isGiven && w.has(was) || is.isGiven && !w.has(is))
}

func (w *watch) isOutdated(catalog *store.Catalog) bool {
	t := catalog.Table(w.rows.table.Name)
	return t == nil || t.LostAt > w.askedAfter || slices.ContainsFunc(t.Shapes, func(s store.Shape) bool { return s.At > w.askedAfter && s.ChangedRows })
}

// answers lets the streams of one user share a subquery. A guard finds out whether an earlier answer still holds.
type answers struct {
	mu      sync.Mutex
	byQuery map[string]*asking
	// bytes is about their memory.
	bytes int
}

type asking struct {
	began time.Time
	// done is closed when watch and err are set.
	done  chan struct{}
	watch *watch
	err   error
}

// Answer implements [driver.Answerer].
func (s *source) Answer(ctx context.Context, query filter.Subquery, since time.Time) (driver.Watch, error) {
	text := query.String()
	a, isOwn := s.answers.join(text, since)
	if isOwn {
		a.watch, a.err = s.ask(ctx, query, since)
		s.answers.finish(text, a)
	}
	select {
	case <-a.done:
		return a.watch, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *answers) join(text string, since time.Time) (_ *asking, isOwn bool) {
	const mostBytes = 8 << 20
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.byQuery[text]; known != nil && known.began.After(since) {
		return known, false
	}
	if c.byQuery == nil || c.bytes > mostBytes {
		c.byQuery, c.bytes = map[string]*asking{}, 0
	}
	c.byQuery[text] = &asking{began: time.Now(), done: make(chan struct{})}
	return c.byQuery[text], true
}

func (c *answers) finish(text string, a *asking) {
	const overhead, perValue = 1024, 64
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes += overhead + 2*len(text); a.err == nil {
		c.bytes += perValue * len(a.watch.answer.Values)
	} else if c.byQuery[text] == a {
		delete(c.byQuery, text)
	}
	close(a.done)
}

func (s *source) ask(ctx context.Context, query filter.Subquery, since time.Time) (*watch, error) {
	state, err := s.log.Recent(ctx, min(time.Since(since), catalogAge))
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	w := &watch{selector: gjson.Escape(query.Column), epoch: state.Epoch, askedAfter: state.Head.At}
	if w.rows, err = s.bindSubquery(ctx, state, query); err != nil {
		return nil, remedies.Explain(err)
	}
	values, span := map[given]bool{}, pgread.NewSpan(maxScan)
	for read := (tableRead{w.rows.table, w.rows, nil, s.options.HistoryRows, pageBytes, &span}); ; {
		page, err := s.readRows(ctx, state, read)
		if err != nil {
			return nil, s.explain(ctx, err)
		}
		for _, row := range page.rows {
			if found := w.givenBy(row.data); found.isGiven {
				found.value = strings.Clone(found.value)
				values[found] = true
			}
		}
		if len(values) > maxAnswerValues {
			return nil, params.BadRequest(params.NameCondition, "the subquery on %s gives more than %d values", w.rows.table.Name, maxAnswerValues)
		}
		if !page.isCut || query.Column == "" && len(values) > 0 {
			break
		}
		read.after = page.last().storedKey
	}
	for found := range values {
		if w.answer.HasNull = w.answer.HasNull || found.isNull; !found.isNull {
			w.answer.Values = append(w.answer.Values, found.value)
		}
	}
	slices.Sort(w.answer.Values)
	w.answeredAt = time.Now()
	return w, nil
}

// bindSubquery returns the filter for the rows of its table as they are now.
func (s *source) bindSubquery(ctx context.Context, state *store.State, query filter.Subquery) (*binding, error) {
	known := s.lookUp(state)
	meant := known.meanings().find(query.Table, (&subscriber{}).narrowMeant)
	switch {
	case len(meant) != 1 || !meant[0].IsWanted:
		return nil, params.BadRequest(params.NameCondition, "a subquery reads %.128s, which is not tracked, or needs its schema", query.Table)
	case meant[0].Problem != "" || meant[0].Present == nil:
		return nil, pgread.Blocked("an access rule reads a table whose changes are not being logged; run `pgfeed doctor`")
	}
	rows, err := known.resolveWhere(ctx, []string{meant[0].Name}, query.Filter(), 0)
	if err != nil {
		return nil, err
	}
	return (&rowFilter{typed: rows.Typed}).bindPresent(ctx, known, meant[0])
}
