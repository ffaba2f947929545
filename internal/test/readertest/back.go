package readertest

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

// Pager reads a stream's history newest first, as the hub does for pages.
type Pager struct {
	// Events are all that it has had, newest first.
	Events []*driver.Event
	// Start is where the first page began, and Oldest what the last one said.
	Start  reader.Cursor
	Oldest int64
	// IsDone says that no older event is left, and Reads counts the reads until then.
	IsDone bool
	Reads  int

	t       testing.TB
	source  reader.Source
	request reader.Request
	before  reader.Place
}

// PageBack returns a pager for a query string that asks for final events.
func PageBack(t testing.TB, source reader.Source, query string) *Pager {
	request, err := url.ParseQuery(query)
	pgtest.Must(t, err)
	return &Pager{t: t, source: source, request: reader.Request(request), before: reader.EndOf(math.MaxInt64)}
}

// Page reads limit events, or all that are left, with a new reader. It checks each read's order and size.
func (p *Pager) Page(limit, maxBytes int) error {
	opened, err := OpenReader(p.source, p.request)
	if err != nil {
		return err
	}
	reverser, canGoBack := opened.(driver.Reverser)
	if !canGoBack {
		return params.BadRequest("order", "the reader has no ReadBack")
	}
	for limit > 0 && !p.IsDone {
		past, err := reverser.ReadBack(p.t.Context(), p.before, limit, maxBytes)
		if err == nil {
			err = p.take(past, limit, maxBytes)
		}
		if err != nil {
			return err
		}
		limit -= len(past.Events)
	}
	return nil
}

func (p *Pager) take(past driver.Past, limit, room int) error {
	if p.Reads++; p.Reads == 1 {
		p.Start, p.request["cursor"] = past.Start.End, []string{past.Start.End.String()}
	}
	at := p.before
	for i, event := range past.Events {
		if event.Cursor.Compare(at) >= 0 || event.Cursor.Compare(p.Start.Place) > 0 || event.Cursor.Block < past.Oldest || i == limit || room <= 0 {
			return fmt.Errorf("%.200s is out of order or range, or comes after the read was full", event.JSON)
		}
		at, room = event.Cursor.Place, room-len(event.JSON)
	}
	p.IsDone = past.Rest.Block < past.Oldest
	if past.Rest.Compare(at) > 0 || past.Rest == p.before && !p.IsDone || past.Rest.Block < -1 {
		return fmt.Errorf("a read back from %v has its last event at %v, and ends at %v", p.before, at, past.Rest)
	}
	p.Events, p.before, p.Oldest = append(p.Events, past.Events...), past.Rest, past.Oldest
	return nil
}

// Drain reads all the pages that are left.
func (p *Pager) Drain(limit, maxBytes int) *Pager {
	p.t.Helper()
	for !p.IsDone {
		pgtest.Must(p.t, p.Page(limit, maxBytes))
	}
	return p
}

// Differs compares what it has had with a model's events, which are oldest first.
func (p *Pager) Differs(want []ledger.Entry) error {
	var held Client
	for _, event := range p.oldestFirst() {
		if err := held.apply(event); err != nil {
			return err
		}
	}
	return held.Differs(want)
}

func (p *Pager) oldestFirst() []*driver.Event {
	events := slices.Clone(p.Events)
	slices.Reverse(events)
	return events
}

// finalQueries returns a query for all final events and one for each filter. It returns none for a source that refuses to read backwards.
func (r *trial) finalQueries() (queries []string) {
	var final string
	if hasForks(r.source) {
		final = "irreversible=true"
	}
	err := PageBack(r.t, r.source, final).Page(1, 1)
	if _, isRefusal := errors.AsType[*reader.Error](err); isRefusal {
		WantError(r.t, err, reader.CodeBadRequest, "order")
		return nil
	}
	pgtest.Must(r.t, err)
	for _, pair := range r.Filters {
		queries = append(queries, final+"&"+pair[0])
	}
	return append(queries, final)
}

func (r *trial) checkBackwards() {
	r.commit()
	r.commit()
	for _, query := range r.finalQueries() {
		want := r.drain(r.start(query+"&from=oldest"), math.MaxInt32)
		for _, size := range [][2]int{{1, math.MaxInt32}, {2, math.MaxInt32}, {5, 1}, {10_000, math.MaxInt32}} {
			r.wantSame(fmt.Sprint(query, " backwards by ", size), PageBack(r.t, r.source, query).Drain(size[0], size[1]).oldestFirst(), want)
		}
	}
}

func (r *trial) checkBackwardsThenOn() {
	for _, query := range r.finalQueries() {
		pager := PageBack(r.t, r.source, query)
		pgtest.Must(r.t, pager.Page(1, math.MaxInt32))
		r.commit()
		past := pager.Drain(3, math.MaxInt32).oldestFirst()
		later := r.drain(r.start(query+"&cursor="+pager.Start.String()), math.MaxInt32)
		r.wantSame(query+" backwards and then on", append(past, later...), r.drain(r.start(query+"&from=oldest"), math.MaxInt32))
	}
}

func (r *trial) checkBackwardsToPruning() {
	queries := r.finalQueries()
	r.commit()
	r.commit()
	var overtaken []*Pager
	for i, query := range queries {
		overtaken = append(overtaken, PageBack(r.t, r.source, query))
		pgtest.Must(r.t, overtaken[i].Page(1, math.MaxInt32))
	}
	r.Prune()
	status, err := r.source.Status(r.t.Context())
	pgtest.Must(r.t, err)
	for i, query := range queries {
		want := r.drain(r.start(query+"&from=oldest"), math.MaxInt32)
		fresh := PageBack(r.t, r.source, query).Drain(2, math.MaxInt32)
		r.wantSame(query+" backwards to what is pruned", fresh.oldestFirst(), want)
		// The first page may have had an event that is pruned by now.
		r.wantSame(query+" backwards while it was pruned", overtaken[i].Drain(2, math.MaxInt32).Events[1:], fresh.Events[min(1, len(fresh.Events)):])
		if fresh.Oldest != status.Oldest || overtaken[i].Oldest != status.Oldest {
			r.t.Errorf("%s ends at %d and %d, but the oldest position is %d", query, fresh.Oldest, overtaken[i].Oldest, status.Oldest)
		}
	}
}
