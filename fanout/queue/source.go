package queue

import (
	"context"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// source is the hub as queues use it. Its errors are fit for a client.
type source struct {
	hub    *hub.Hub
	syntax driver.Syntax
	traits reader.Traits
	db     *database
}

func newSource(h *hub.Hub, db *database) *source {
	return &source{hub: h, syntax: h.Source().Syntax(), traits: h.Source().Traits(), db: db}
}

// parse reads the subscription of a queue, and refuses what only a stream can have.
func (s *source) parse(request params.Values) (driver.Query, error) {
	query, err := s.syntax.Parse(request)
	switch {
	case err != nil:
	case query.End != nil:
		err = params.BadRequest(driver.NameEndAt, "only a stream has an end; leave it out")
	case query.Include.Has(driver.IncludeCommits):
		err = params.BadRequest(driver.NameInclude, "a queue's items are settled one by one, so it cannot have commits; each change has its tx")
	case query.Quiet:
		err = params.BadRequest(driver.NameProgress, "only a stream has progress messages; leave it out")
	case query.Finality == driver.Reversible:
		err = params.BadRequest(driver.NameIrreversible, "only final events can be had here; leave it out")
	}
	query.Finality = driver.Final
	return query, err
}

// locate has the source check a query. It returns where that starts, and its selection as it is stored.
func (s *source) locate(ctx context.Context, query driver.Query) (start reader.Cursor, stored params.Values, err error) {
	start, query.Filter, err = s.hub.Locate(ctx, query)
	return start, storedForm(query.Selection), err
}

// locateNow is locate for the text of a selection, and a start from now.
func (s *source) locateNow(ctx context.Context, selection params.Values) (start reader.Cursor, stored params.Values, err error) {
	query, err := s.parse(selection)
	if err != nil {
		return reader.Cursor{}, nil, err
	}
	return s.locate(ctx, query)
}

func storedForm(selection driver.Selection) params.Values { return selection.Lists().Stored() }

func (s *source) parseStored(stored params.Values) (driver.Selection, error) {
	return s.syntax.ParseSelection(params.FromStored(stored))
}

// resolve gives the names in a stored selection the meaning that they had first. If it cannot, whatever uses the selection says why.
func (s *source) resolve(ctx context.Context, selection driver.Selection) driver.Selection {
	if resolved, err := s.hub.Resolve(ctx, selection.Filter); err == nil {
		selection.Filter = resolved
	}
	return selection
}

// load parses a stored selection, and resolves it.
func (s *source) load(ctx context.Context, stored params.Values) (driver.Selection, error) {
	selection, err := s.parseStored(stored)
	return s.resolve(ctx, selection), err
}

// group has the source check group_by. For a queue without that, the result has no Of.
func (s *source) group(ctx context.Context, query driver.Query, groupBy string) (driver.Grouping, error) {
	if groupBy == "" {
		return driver.Grouping{}, nil
	}
	grouper, ok := s.hub.Source().(driver.Grouper)
	if !ok {
		return driver.Grouping{}, params.BadRequest("group_by", "this source's events have no groups; for order, make the queue exclusive")
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	grouping, err := grouper.Group(ctx, query, driver.ParseGroupBy(groupBy))
	return grouping, s.db.forClient(err)
}

// checkGroupBy is group for a stored selection.
func (s *source) checkGroupBy(ctx context.Context, stored params.Values, groupBy string) error {
	selection, err := s.parseStored(stored)
	if err == nil {
		_, err = s.group(ctx, driver.Query{Selection: selection}, groupBy)
	}
	return err
}
