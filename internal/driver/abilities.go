package driver

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
)

// A source says what it can do by the optional interfaces in this file. Nothing
// else in pgfeed asks what kind of source it has.

// Sequencer is a [Source] whose commits must be numbered before they can be
// read. It writes to its database, and so needs the primary.
type Sequencer interface {
	// Sequence is called after each commit, whether or not anyone subscribes.
	Sequence(ctx context.Context) (more bool, err error)
}

// Streamer is a [Source] to which commits come by themselves.
type Streamer interface {
	// Stream is called once, and returns when ctx ends. It calls appended when there is something new to read.
	Stream(ctx context.Context, appended func())
}

// Settler is a [Source] whose head may fall short of what has been committed, or lie within a transaction.
type Settler interface {
	// SettledHead returns a position at the end of a transaction that covers all that was committed before the call.
	SettledHead(ctx context.Context) (int64, error)
}

// Retainer is a [Source] that stores how long it keeps its history.
type Retainer interface {
	Retention(ctx context.Context) (time.Duration, error)
	Retain(ctx context.Context, retention time.Duration) error
}

// Maintainer is a [Source] with work that no commit should wait for.
type Maintainer interface {
	// Maintain is called once, and returns when ctx ends.
	Maintain(ctx context.Context)
}

// Resolver is a [Source] whose filters have names that may come to mean
// something else, as a table's does once another schema has one like it.
type Resolver interface {
	// Resolve spells a filter's names so that they keep their meaning. One that
	// has become ambiguous gets the meaning that it had first, if that can be proven.
	Resolve(ctx context.Context, f filter.Filter) (filter.Filter, error)
}

// Narrower is a [Source] that needs its database to compare a query's filter with a grant's.
type Narrower interface {
	// Narrow takes the place of [filter.Filter.Narrow]. No error, here or from
	// a reader of the result, may tell of anything outside the grant.
	Narrow(ctx context.Context, query Query, granted filter.Filter) (filter.Filter, error)
}

// Sealer is a [Source] whose past shows what its present rows do not. A grant then
// opens only the present, unless it allows more, and each cursor belongs to its grant.
type Sealer interface {
	// SealKey returns a secret that all instances share, and that no client has.
	SealKey(ctx context.Context) ([]byte, error)
}

// Tabular is a [Source] whose events are the rows of tables, so that access rules can be written for it. It honours [Query.ByTable].
type Tabular interface {
	Narrower
	// TableFinder returns a function that gives the names of all the tables which a typed name fits, as they were at some time after since.
	TableFinder(ctx context.Context, since time.Time) (func(typed string) []string, error)
}

// Answerer is a [Tabular] whose tables the subqueries of access rules can read. It honours [Query.Watches].
type Answerer interface {
	// Answer runs a subquery, or shares one that began after since.
	Answer(ctx context.Context, query filter.Subquery, since time.Time) (Watch, error)
	// CheckLinks refuses columns whose values cannot be compared by their texts.
	CheckLinks(ctx context.Context, links []filter.Link) error
	// ExamineRead returns what "pgfeed doctor" says of a rule that reads a table, which is named as a TableFinder does, by the outline of a condition.
	ExamineRead(ctx context.Context, table string, where *filter.Condition) ([]string, error)
}

// Watch is the answer to a subquery. A stream that has it ends with [ErrAccessChanged] before any transaction that changes the answer.
type Watch interface{ Answer() filter.Answer }

// FieldToken tells a client that a position is lost because its access has changed, so that it may have rows which it should not show.
const FieldToken = "token"

// ErrAccessChanged ends a stream whose grant is no longer what the rules give.
var ErrAccessChanged = &reader.Error{
	Code: reader.CodeGenerationChanged, Field: FieldToken,
	Message: "your access has changed; if you keep a copy, drop it and start again with from=snapshot, and otherwise subscribe again without a cursor",
}

// Dependent is a [Source] that reads tables besides those of its Traits.
type Dependent interface {
	// MoreTables names them as in SQL, for "pgfeed grant". Some may not exist.
	MoreTables(ctx context.Context) ([]string, error)
}

// Watcher is a [Source] that may be missing some of a filter's events, although its streams go on.
type Watcher interface {
	// Trouble returns why, or nil. The filter must have been resolved. It asks no database.
	Trouble(f filter.Filter) *reader.Error
}

// Confirmer is a [Source] whose streams can wait for blocks on top of a final one.
type Confirmer interface {
	// ConfirmedTail is [Source.Tail] for the streams with some confirmations. It has no connection of its own.
	ConfirmedTail(confirmations int64) Tail
}

// Examiner is a [Source] with checks of its own for "pgfeed doctor".
type Examiner interface {
	// Examine is called once the source's Status has succeeded.
	Examine(ctx context.Context) []Finding
}

// Finding is the outcome of one check.
type Finding struct {
	// Check names it in a word or two.
	Check string
	// Text says what was found, and with IsWarning how to mend it. It does not count if there is an Err.
	Text      string
	IsWarning bool
	// Err says why the source cannot be served as it is.
	Err error
}
