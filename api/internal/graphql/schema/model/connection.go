package model

import (
	"cmp"
	"math"
	"strconv"

	"github.com/pgfeed/pgfeed/reader"
)

const (
	defaultPageSize = 20
	maxPageSize     = 50
)

// Page chooses among the events of one transaction. An edge's cursor is the event's number.
type Page struct {
	Size int

	fromEnd       bool
	after, before int
}

// NewPage checks the arguments of a connection.
func NewPage(first *int, after *string, last *int, before *string) (page Page, err error) {
	page = Page{Size: *cmp.Or(first, last, new(defaultPageSize)), fromEnd: last != nil}
	if first != nil && last != nil {
		return Page{}, reader.BadRequest("last", "it contradicts first; give one of the two")
	}
	if page.Size < 0 || page.Size > maxPageSize {
		return Page{}, reader.BadRequest("page size", "first and last go from 0 to the limit of %d", maxPageSize)
	}
	if page.after, err = edgeNumber("after", after, -1); err != nil {
		return Page{}, err
	}
	page.before, err = edgeNumber("before", before, math.MaxInt)
	return page, err
}

func edgeNumber(name string, cursor *string, otherwise int) (int, error) {
	if cursor == nil {
		return otherwise, nil
	}
	number, err := strconv.ParseUint(*cursor, 10, 30)
	if err != nil {
		return 0, reader.BadRequest(name, "%.64q is not the cursor of an edge", *cursor)
	}
	return int(number), nil
}

func (p Page) bounds(count int) (start, end int) {
	end = min(p.before, count)
	start = min(p.after+1, end)
	if p.fromEnd {
		return max(start, end-p.Size), end
	}
	return start, min(end, start+p.Size)
}

// EventConnection is one page of a transaction's events.
type EventConnection struct {
	PageInfo PageInfo
	Edges    []EventEdge
	Nodes    []*Event
}

// EventEdge is an event and its place in the transaction.
type EventEdge struct {
	Cursor string
	Node   *Event
}

// PageInfo says what lies around a page.
type PageInfo struct {
	HasPreviousPage, HasNextPage bool
	StartCursor, EndCursor       *string
}

// Events returns one page.
func (e *TransactionBlockEffects) Events(first *int, after *string, last *int, before *string) (*EventConnection, error) {
	page, err := NewPage(first, after, last, before)
	if err != nil {
		return nil, err
	}
	all := e.TransactionBlock.stored.Events
	start, end := page.bounds(len(all))
	c := &EventConnection{PageInfo: PageInfo{HasPreviousPage: start > 0, HasNextPage: end < len(all)}}
	for i := start; i < end; i++ {
		event := newEvent(e.TransactionBlock.message, all[i])
		c.Nodes, c.Edges = append(c.Nodes, event), append(c.Edges, EventEdge{strconv.Itoa(i), event})
	}
	if len(c.Edges) > 0 {
		c.PageInfo.StartCursor, c.PageInfo.EndCursor = &c.Edges[0].Cursor, &c.Edges[len(c.Edges)-1].Cursor
	}
	return c, nil
}
