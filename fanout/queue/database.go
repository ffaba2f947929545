package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
)

const (
	queryTimeout = 30 * time.Second
	// lockTimeout is short because whoever waits for a lock keeps a connection from the others.
	lockTimeout = 250 * time.Millisecond
	// patience is how long a caller's statement is repeated while Postgres refuses it.
	patience = 10 * time.Second
	// finishingTime is what a statement gets after its caller has gone, where its outcome matters.
	finishingTime = 1500 * time.Millisecond
)

// database is the one that has the queues, as one feed sees it.
type database struct {
	pool *pgxpool.Pool
	// feed is the name of the server, and kind that of its source.
	feed, kind string
	// Whoever repeats a statement that has failed gets a small share of the pool, so a locked queue cannot crowd out the rest.
	retrySlots *semaphore.Weighted
	logger     *slog.Logger
	failureLog rate.Sometimes
}

func newDatabase(pool *pgxpool.Pool, feed, kind string, logger *slog.Logger) *database {
	return &database{
		pool: pool, feed: feed, kind: kind, logger: logger,
		retrySlots: semaphore.NewWeighted(max(1, int64(pool.Config().MaxConns)/4)), failureLog: rate.Sometimes{Interval: 10 * time.Second},
	}
}

var transactions = pgtx.NewKind("BEGIN ISOLATION LEVEL READ COMMITTED", lockTimeout, schema.Of(migrations.Queues).Guard(),
	// The tables swing between empty and huge, so their statistics mislead.
	pgtx.Set("enable_seqscan", "off"), pgtx.Set("enable_bitmapscan", "off"),
	pgtx.Set("jit", "off"), pgtx.Set("plan_cache_mode", "force_generic_plan"),
	// An ack must outlast a crash.
	`CASE current_setting('synchronous_commit') WHEN 'off' THEN `+pgtx.Set("synchronous_commit", "on")+` END`)

// transact runs statements as one transaction in one round trip, so that an
// instance that vanishes leaves no lock behind. Their results must be small.
func (db *database) transact(ctx context.Context, queue func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return transactions.Send(ctx, db.pool, queue)
}

// transactPatiently is transact for a caller who would rather wait than be refused.
func (db *database) transactPatiently(ctx context.Context, queue func(*pgx.Batch)) error {
	return db.persist(ctx, patience, func() error { return db.transact(ctx, queue) })
}

// fetch runs queries whose results may be large.
func (db *database) fetch(ctx context.Context, queries ...pgtx.Query) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return transactions.Fetch(ctx, db.pool, queries...)
}

// wasRefused tells a transaction that has surely changed nothing, as after a
// lock timeout or a revoked grant, from one whose connection has failed.
func wasRefused(err error) bool { return pgcode.Is(err, "") && !pgcode.IsFatal(err) }

// persist repeats an attempt that is refused, for up to the given time, and
// returns its last outcome or ctx's error.
func (db *database) persist(ctx context.Context, limit time.Duration, attempt func() error) error {
	began, err := time.Now(), attempt()
	if !wasRefused(err) {
		return err
	}
	waiting, cancel := context.WithDeadline(ctx, began.Add(limit))
	defer cancel()
	for pauses := pause.Growing(500 * time.Millisecond); wasRefused(err); {
		if !pause.For(waiting, pauses.NextBackOff()) || db.retrySlots.Acquire(waiting, 1) != nil {
			return cmp.Or(ctx.Err(), err)
		}
		err = attempt()
		db.retrySlots.Release(1)
	}
	return err
}

func (db *database) forClient(err error) error {
	if _, coded := errors.AsType[*reader.Error](err); coded || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	db.logFailure(err)
	return unavailable(cause(err) + "; try again")
}

func (db *database) logFailure(err error) {
	db.failureLog.Do(func() { db.logger.Warn("a statement failed", "error", err) })
}

// scanInto reads a statement's one row, and leaves the targets alone if it has none.
func scanInto(targets ...any) func(pgx.Rows) error {
	return forEach(targets, func() {})
}

func forEach(targets []any, each func()) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, func() error {
			each()
			return nil
		})
		return err
	}
}

// encodeJSON keeps to ASCII, which a database of any encoding can store.
func encodeJSON(value any) string {
	text, _ := json.Marshal(value) // Errors and reports always marshal.
	var ascii []byte
	for _, unit := range utf16.Encode([]rune(string(text))) {
		if unit < utf8.RuneSelf {
			ascii = append(ascii, byte(unit))
		} else {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return string(ascii)
}
