// Package store is the change log as one server knows it: the state of the log in
// Postgres, the tracked tables, and a cache of segments that all readers share.
// A capture adds to it with a [Writer]. Postgres only hands out bytes, and never looks into a change.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Guard fails a statement in a database of another format. Every write has it, and so has every read of the state.
var Guard = schema.Of(migrations.Table).Guard()

// Calls are the transactions that call pgfeed.sequence_changes. Each statement after the log's lock must see what its last holder did.
// guardedCalls are those whose first statement has the guard itself.
var Calls, guardedCalls = pgtx.NewKind(beginCall, time.Second, Guard), pgtx.NewKind(beginCall, time.Second)

const beginCall = "BEGIN ISOLATION LEVEL READ COMMITTED"

// State is the log at one moment. It never changes. Its times are in microseconds.
type State struct {
	// Epoch changes whenever the log may have become another one.
	Epoch string `json:"epoch"`
	// The entries after Floor and through Head can be read. Nothing is known of the time before BornAt.
	Floor  segment.Position `json:"floor"`
	Head   segment.Position `json:"head"`
	BornAt int64            `json:"born_at"`
	// Step counts the appends, and Place is where the capture goes on after the last.
	Step  int64           `json:"step"`
	Place json.RawMessage `json:"place"`
	// Slot is the part of Place that belongs to the capture from the WAL. It is nil while triggers are the capture.
	Slot *Slot `json:"-"`
	// Retain is 0 unless a retention is stored.
	Retain    int64            `json:"retain"`
	IsStandby bool             `json:"is_standby"`
	Encoding  segment.Encoding `json:"encoding"`
	// Secret encrypts what a cursor must not show.
	Secret []byte `json:"secret"`
	// Catalog is at least as new as Revision.
	Revision int64    `json:"revision"`
	Catalog  *Catalog `json:"-"`
	// Clock is the database's as it answered, which was between AskedAt and answeredAt.
	Clock      int64     `json:"now"`
	AskedAt    time.Time `json:"-"`
	answeredAt time.Time
}

// Now reckons the database's clock, and is never ahead of it.
func (s *State) Now() int64 { return s.Clock + time.Since(s.answeredAt).Microseconds() }

// Log is safe for concurrent use.
type Log struct {
	Pool  *pgxpool.Pool
	state atomic.Pointer[State]
	// One call at a time has each of these. They are semaphores so that a wait has a way out.
	refreshing, adopting *semaphore.Weighted
	fetches              singleflight.Group
	cache                *cache
}

// New returns a log that knows nothing yet.
func New(pool *pgxpool.Pool, cacheBytes int) *Log {
	return &Log{Pool: pool, refreshing: semaphore.NewWeighted(1), adopting: semaphore.NewWeighted(1), cache: newCache(cacheBytes)}
}

// Known returns the latest state, or nil if none has been read.
func (l *Log) Known() *State { return l.state.Load() }

// Recent returns a state that is at most so old. Calls that overlap share one query.
func (l *Log) Recent(ctx context.Context, age time.Duration) (*State, error) {
	since := time.Now().Add(-age)
	if known := l.Known(); known != nil && known.AskedAt.After(since) {
		return known, nil
	}
	if err := l.refreshing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.refreshing.Release(1)
	if known := l.Known(); known != nil && known.AskedAt.After(since) {
		return known, nil
	}
	var text []byte
	askedAt := time.Now()
	if err := pgread.Send(ctx, l.Pool, scanRow("SELECT pgfeed.read_state() WHERE "+Guard, nil, &text)); err != nil {
		return nil, err
	}
	return l.adoptAnswer(ctx, text, askedAt, nil)
}

func scanRow(sql string, arguments []any, targets ...any) pgtx.Query {
	return pgtx.Query{SQL: sql, Arguments: arguments, Read: func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, func() error { return nil })
		return err
	}}
}

// Call is one action of pgfeed.sequence_changes.
type Call struct {
	Action string
	// Arguments are sent as JSON, and Result takes the answer from JSON. Either may be nil.
	Arguments, Result any
	Ranges            Ranges
	// Then follows it in the same round trip. Its result must be small.
	Then    []pgtx.Query
	entries []byte
}

// Ranges name rows of the inbox: a transaction's id and run, and the ids after and through which its rows lie.
type Ranges [][4]int64

// Array returns the ranges as an argument of a query.
func (r Ranges) Array() pgtype.Array[int64] {
	array := pgtype.Array[int64]{Elements: make([]int64, 0, 4*len(r)), Valid: true}
	for _, numbers := range r {
		array.Elements = append(array.Elements, numbers[:]...)
	}
	if len(r) > 0 {
		array.Dims = []pgtype.ArrayDimension{{Length: int32(len(r)), LowerBound: 1}, {Length: 4, LowerBound: 1}}
	}
	return array
}

// Do makes a call, and returns the state after it.
func (l *Log) Do(ctx context.Context, call Call) (*State, error) {
	askedAt := time.Now()
	text, err := l.send(ctx, call)
	if err != nil {
		return nil, err
	}
	return l.adoptAnswer(ctx, text, askedAt, nil)
}

// send returns the state as JSON.
func (l *Log) send(ctx context.Context, call Call) ([]byte, error) {
	arguments, err := json.Marshal(call.Arguments)
	if err != nil {
		return nil, err
	}
	var result, state []byte
	// The transaction is sent at once, so that an instance that vanishes cannot leave the log's lock taken.
	err = guardedCalls.Send(ctx, l.Pool, func(batch *pgx.Batch) {
		scanRow("SELECT * FROM pgfeed.sequence_changes($1, $2::text::jsonb, $3, $4) AS (result json, state json) WHERE "+Guard,
			[]any{call.Action, string(arguments), call.Ranges.Array(), call.entries}, &result, &state).AddTo(batch)
		for _, query := range call.Then {
			query.AddTo(batch)
		}
	})
	if err == nil && result != nil && call.Result != nil {
		err = json.Unmarshal(result, call.Result)
	}
	return state, err
}

// ErrStale says that the log has been pruned or replaced since a state was read. The next state tells which.
var ErrStale = errors.New("the change log has changed while it was read")

func (l *Log) adoptAnswer(ctx context.Context, text []byte, askedAt time.Time, added *Block) (*State, error) {
	if text == nil {
		return nil, pgread.Blocked("the change log has lost its rows, as when only the schema was restored; run `pgfeed migrate`")
	}
	next := &State{AskedAt: askedAt, answeredAt: time.Now()}
	if err := json.Unmarshal(text, next); err != nil {
		return nil, err
	}
	return l.adopt(ctx, next, added)
}

// adopt takes in a state, and returns the newer of it and the known one.
// Added is nil or a block that has just been appended, and no reader sees the new head without it.
func (l *Log) adopt(ctx context.Context, next *State, added *Block) (*State, error) {
	if err := l.adopting.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.adopting.Release(1)

	next.Slot = slotOf(next.Place)
	known, catalog := l.Known(), &Catalog{Revision: -1}
	switch {
	case known == nil:
	case known.Epoch == next.Epoch && known.Step <= next.Step && known.Floor.At <= next.Floor.At && known.Revision <= next.Revision:
		catalog = known.Catalog
	case next.AskedAt.Before(known.answeredAt) && (known.Epoch == next.Epoch || next.AskedAt.Before(known.AskedAt)):
		// Two answers have crossed. The known one then has all that this one has.
		if next.Step <= known.Step || known.Epoch != next.Epoch {
			return known, nil
		}
		next.Floor, next.Revision, catalog = known.Floor, max(next.Revision, known.Revision), known.Catalog
	}
	var err error
	if next.Catalog, err = catalog.revise(ctx, l.Pool, next); err != nil {
		return nil, err
	}
	if catalog.Revision < 0 {
		l.cache.restart(next.Epoch)
	}
	l.cache.add(next.Epoch, added)
	l.state.Store(next)
	return next, nil
}
