package reader

import "context"

// A source says what it can do by the optional interfaces in this file. Nothing
// else in pgfeed asks what kind of source it has.

// Sequencer is a [Source] whose commits must be numbered before they can be
// read. It writes to its database, and so needs the primary.
type Sequencer interface {
	// Sequence is called after each commit, whether or not anyone subscribes.
	Sequence(ctx context.Context) (more bool, err error)
}

// Settler is a [Source] whose head may fall short of what has been committed, or lie within a transaction.
type Settler interface {
	// SettledHead returns a position at the end of a transaction that covers all that was committed before the call.
	SettledHead(ctx context.Context) (int64, error)
}

// Maintainer is a [Source] with work that no commit should wait for.
type Maintainer interface {
	// Maintain is called once, and returns when ctx ends.
	Maintain(ctx context.Context)
}

// Resolver is a [Source] whose filters have names that may come to mean
// something else, as a table's does once another schema has one like it.
type Resolver interface {
	// Resolve spells a request's names so that they keep their meaning. One that
	// has become ambiguous gets the meaning that it had first, if that can be proven.
	Resolve(ctx context.Context, request Request) (Request, error)
}

// Narrower is a [Source] that can keep a stream within a grant, which is a request
// of filters alone. Any other source serves only those whose grant is empty.
type Narrower interface {
	// Narrow adds to a request the filters of the grant that it leaves out. If the request asks
	// for more than the grant, the error has [CodeForbidden]. No error, here or from
	// a reader of the result, may tell of anything outside the grant.
	Narrow(ctx context.Context, request, grant Request) (Request, error)
}

// Sealer is a [Source] whose past shows what its present rows do not. A grant then
// opens only the present, unless it allows more, and each cursor belongs to its grant.
type Sealer interface {
	// CheckAllowed refuses, with [CodeForbidden], a request that asks for more than the present and what is allowed.
	CheckAllowed(request Request, allowed Allowance) error
	// SealKey returns a secret that all instances share, and that no client has.
	SealKey(ctx context.Context) ([]byte, error)
}

// Allowance is what a grant opens beyond the present rows and their changes from now on.
type Allowance struct {
	// History allows a start in the past. Old and Context allow those values of "include".
	History, Old, Context bool
}

// Confirmer is a [Source] whose streams can wait for blocks on top of a final one.
type Confirmer interface {
	// ConfirmedTail is [Source.Tail] for the streams with some [Filter.Confirmations]. It has no connection of its own.
	ConfirmedTail(confirmations int64) Reader
}

// Grouper is a [Source] whose events a queue can keep in order by one of their values.
type Grouper interface {
	// Group checks a name for the events of a request. It is "key", or as in a filter that begins with "where.".
	Group(ctx context.Context, request Request, name string) (Grouping, error)
}

// Grouping sorts a stream's events into groups.
type Grouping struct {
	// Request has whatever the messages need for that at the end of its "include".
	Request Request
	// Of returns a message's group, which is "" if it lacks the value. It is not safe for concurrent use.
	Of func(message []byte) string
	// Row, unless it is nil, is for events that change rows, which may move from one group to another.
	Row func(message []byte) RowChange
}

// RowChange is what a queue needs to keep a row's changes in order across groups.
type RowChange struct {
	// Key names the row, and is empty for a message that changes none.
	Key string
	// EarlierGroup is the one that the row was in, or nil if it was in none or that is not known.
	EarlierGroup *string
}

// Describer is a [Source] that has other [Traits] than the zero value.
type Describer interface {
	Traits() Traits
}

// Traits are facts about a source. The zero value is the careful assumption.
type Traits struct {
	// Public says that anybody may see its events, as with a blockchain's. Any
	// other source is served only with a token, or where the operator says that it is public.
	Public bool
	// Steady says that it commits all the time, so that an old head means trouble.
	Steady bool
	// Tables are those that its role must be able to read, as far as they exist.
	Tables []string
	// MoreCommitTables are those that some commits write in place of its CommitTable.
	MoreCommitTables []string
	// MayUndoFinal says that a fork can reach below its final block, which is only an estimate.
	MayUndoFinal bool
	// Chain tells it from other sources of its kind in the same database.
	Chain string
}

// TraitsOf returns a source's traits.
func TraitsOf(source Source) Traits {
	if describer, ok := source.(Describer); ok {
		return describer.Traits()
	}
	return Traits{}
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
