package model

import (
	"cmp"
	"math"
	"strconv"

	"github.com/pgfeed/pgfeed/internal/params"
)

const (
	defaultPageSize = 20
	maxPageSize     = 50
)

// Page chooses from one of a transaction's lists. An edge's cursor is its place in the list.
type Page struct {
	Size int

	fromEnd       bool
	after, before int
}

// NewPage checks the arguments of a connection.
func NewPage(first *int, after *string, last *int, before *string) (page Page, err error) {
	page = Page{Size: *cmp.Or(first, last, new(defaultPageSize)), fromEnd: last != nil}
	if first != nil && last != nil {
		return Page{}, params.BadRequest("last", "it contradicts first; give one of the two")
	}
	if page.Size < 0 || page.Size > maxPageSize {
		return Page{}, params.BadRequest("page size", "first and last go from 0 to the limit of %d", maxPageSize)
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
		return 0, params.BadRequest(name, "%.64q is not the cursor of an edge", *cursor)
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

// PageInfo says what lies around a page.
type PageInfo struct {
	HasPreviousPage, HasNextPage bool
	StartCursor, EndCursor       *string
}

type connection[N, E any] struct {
	PageInfo PageInfo
	Edges    []E
	Nodes    []N
}

type edge[N any] = struct {
	Cursor string
	Node   N
}

// The generator wants a name for each kind of page and edge.

type (
	// EventConnection is one page.
	EventConnection connection[*Event, EventEdge]
	// EventEdge is a node and its place.
	EventEdge edge[*Event]
	// BalanceChangeConnection is one page.
	BalanceChangeConnection connection[*BalanceChange, BalanceChangeEdge]
	// BalanceChangeEdge is a node and its place.
	BalanceChangeEdge edge[*BalanceChange]
	// DependencyConnection is one page.
	DependencyConnection connection[*Dependency, DependencyEdge]
	// DependencyEdge is a node and its place.
	DependencyEdge edge[*Dependency]
	// ObjectConnection is one page.
	ObjectConnection connection[*Object, ObjectEdge]
	// ObjectEdge is a node and its place.
	ObjectEdge edge[*Object]
	// ObjectChangeConnection is one page.
	ObjectChangeConnection connection[*ObjectChange, ObjectChangeEdge]
	// ObjectChangeEdge is a node and its place.
	ObjectChangeEdge edge[*ObjectChange]
	// UnchangedSharedObjectConnection is one page.
	UnchangedSharedObjectConnection connection[UnchangedSharedObject, UnchangedSharedObjectEdge]
	// UnchangedSharedObjectEdge is a node and its place.
	UnchangedSharedObjectEdge edge[UnchangedSharedObject]
	// TransactionInputConnection is one page.
	TransactionInputConnection connection[TransactionInput, TransactionInputEdge]
	// TransactionInputEdge is a node and its place.
	TransactionInputEdge edge[TransactionInput]
	// ProgrammableTransactionConnection is one page.
	ProgrammableTransactionConnection connection[ProgrammableTransaction, ProgrammableTransactionEdge]
	// ProgrammableTransactionEdge is a node and its place.
	ProgrammableTransactionEdge edge[ProgrammableTransaction]
)

// connect makes nodes only of what is on the page.
func connect[E ~edge[N], S, N any](page Page, all []S, nodeOf func(S) N) *connection[N, E] {
	start, end := page.bounds(len(all))
	c := &connection[N, E]{PageInfo: PageInfo{HasPreviousPage: start > 0, HasNextPage: end < len(all)}}
	for i := start; i < end; i++ {
		node := nodeOf(all[i])
		c.Nodes, c.Edges = append(c.Nodes, node), append(c.Edges, E{strconv.Itoa(i), node})
	}
	if start < end {
		c.PageInfo.StartCursor, c.PageInfo.EndCursor = new(strconv.Itoa(start)), new(strconv.Itoa(end-1))
	}
	return c
}
