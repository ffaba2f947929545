// Package pgtx runs transactions that Postgres ends by itself, whatever becomes
// of this process. A frozen client keeps its connection open, so only the
// server can make it let go of its locks.
//
// There are three ways for a transaction to last: a statement that runs or
// waits, a client that sends nothing, and a client that reads nothing. Timeouts
// cover the first two. Only TCP's covers the third, so a result that may not fit
// in the socket's buffer must go through [Kind.Fetch] or [Tx.Fetch].
package pgtx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// SmallResultBytes is what a socket's buffer takes without its reader's help.
	SmallResultBytes = 64 << 10

	// IdleTimeout ends a transaction whose client has fallen silent between statements.
	IdleTimeout = 3 * time.Second

	// defaultTimeout bounds a statement whose context has no deadline.
	defaultTimeout = time.Minute
)

// Kind is one sort of transaction. It is safe for concurrent use.
type Kind struct {
	begin, settings, lockTimeout string
}

// NewKind describes transactions that start with begin and wait at most
// lockTimeout for a lock. Each setting is an expression, as [Set] returns.
//
// Everything is set for the transaction alone, since the pool may be an
// application's own, or lead to a pooler.
func NewKind(begin string, lockTimeout time.Duration, settings ...string) Kind {
	settings = append([]string{
		Set("idle_in_transaction_session_timeout", fmt.Sprint(IdleTimeout.Milliseconds())),
		// An operator's shorter limit stands.
		`set_config('statement_timeout', least($1::int, date_part('epoch',
			nullif(current_setting('statement_timeout'), '0')::interval) * 1000)::int::text, ` + isLocal + `)`,
		// From PostgreSQL 17 on, this also covers a client that stops in the middle of a message.
		`CASE current_setting('transaction_timeout', true) WHEN '0' THEN set_config('transaction_timeout', ($1::int + 1000)::text, ` + isLocal + `) END`,
	}, settings...)
	return Kind{
		begin: begin, settings: "SELECT " + strings.Join(settings, ", "),
		// This statement goes last. A SELECT would keep its snapshot until the whole next message had arrived.
		lockTimeout: fmt.Sprint("SET LOCAL lock_timeout = ", lockTimeout.Milliseconds()),
	}
}

// isLocal is the last argument of each set_config, which a [Session] replaces.
const isLocal = "true /* local */"

// Set returns the expression that changes a setting until the transaction ends.
func Set(name, value string) string {
	return fmt.Sprintf("set_config('%s', '%s', %s)", name, value, isLocal)
}

// statementMillis lets the server give up just before the client does, which
// keeps the connection usable.
func statementMillis(ctx context.Context) int32 {
	timeout := defaultTimeout
	if deadline, bounded := ctx.Deadline(); bounded {
		timeout = min(time.Until(deadline)*9/10, 24*time.Hour)
	}
	return int32(max(1, timeout.Milliseconds()))
}

func (k Kind) opening(ctx context.Context) *pgx.Batch {
	var batch pgx.Batch
	batch.Queue(k.begin)
	batch.Queue(k.settings, statementMillis(ctx))
	batch.Queue(k.lockTimeout)
	return &batch
}

// Send runs the statements that queue adds as one transaction, in one round
// trip. Their results must be small.
func (k Kind) Send(ctx context.Context, pool *pgxpool.Pool, queue func(*pgx.Batch)) error {
	return k.Run(ctx, pool, func(tx *Tx) error {
		var statements pgx.Batch
		queue(&statements)
		statements.Queue("COMMIT")
		return tx.send(ctx, &statements)
	})
}

// send runs statements, after the transaction's opening if that has yet to be sent.
func (tx *Tx) send(ctx context.Context, statements *pgx.Batch) error {
	// Preparing a statement waits for its tables' locks too, and pgx prepares
	// before it runs anything. So a new one needs the timeouts sent ahead.
	if tx.hasBegun || anyNew(tx.conn, statements) {
		if err := tx.begin(ctx); err != nil {
			return err
		}
		return tx.conn.SendBatch(ctx, statements).Close()
	}
	tx.hasBegun = true
	batch := tx.kind.opening(ctx)
	batch.QueuedQueries = append(batch.QueuedQueries, statements.QueuedQueries...)
	return tx.conn.SendBatch(ctx, batch).Close()
}

const preparedKey = "pgfeed.prepared"

// anyNew reports whether one of the statements has yet to be sent on a connection, and notes them as sent.
func anyNew(conn *pgx.Conn, statements *pgx.Batch) bool {
	data := conn.PgConn().CustomData()
	prepared, _ := data[preparedKey].(map[string]struct{})
	if prepared == nil {
		prepared = map[string]struct{}{}
		data[preparedKey] = prepared
	}
	known := len(prepared)
	for _, statement := range statements.QueuedQueries {
		prepared[statement.SQL] = struct{}{}
	}
	return len(prepared) > known
}

// Tx is a transaction, which begins with its first statement and in the same
// round trip. Its results must be small, but for those of [Tx.Fetch].
type Tx struct {
	conn     *pgx.Conn
	kind     Kind
	hasBegun bool
}

var errEnded = errors.New("pgtx: a statement follows the end of its transaction")

// begin opens the transaction if it is not yet open. It also keeps a statement from silently running outside it.
func (tx *Tx) begin(ctx context.Context) error {
	if tx.hasBegun && isIdle(tx.conn) {
		return errEnded
	}
	if tx.hasBegun {
		return nil
	}
	tx.hasBegun = true
	return tx.conn.SendBatch(ctx, tx.kind.opening(ctx)).Close()
}

// Query is [pgx.Conn.Query].
func (tx *Tx) Query(ctx context.Context, sql string, arguments ...any) (pgx.Rows, error) {
	if err := tx.begin(ctx); err != nil {
		return nil, err
	}
	return tx.conn.Query(ctx, sql, arguments...)
}

// QueryRow is [pgx.Conn.QueryRow], but runs the query only when its row is scanned.
func (tx *Tx) QueryRow(ctx context.Context, sql string, arguments ...any) pgx.Row {
	return lazyRow(func(targets ...any) error {
		var (
			statements pgx.Batch
			scanErr    error
		)
		statements.Queue(sql, arguments...).QueryRow(func(row pgx.Row) error {
			scanErr = row.Scan(targets...)
			return nil
		})
		return cmp.Or(tx.send(ctx, &statements), scanErr)
	})
}

// Read runs a query whose result is small.
func (tx *Tx) Read(ctx context.Context, query Query) error {
	var statements pgx.Batch
	query.AddTo(&statements)
	return tx.send(ctx, &statements)
}

type lazyRow func(targets ...any) error

func (r lazyRow) Scan(targets ...any) error { return r(targets...) }

// Then commits, and returns a transaction of another kind on the same connection.
func (tx *Tx) Then(ctx context.Context, next Kind) (*Tx, error) {
	return &Tx{conn: tx.conn, kind: next}, tx.commit(ctx)
}

func (tx *Tx) commit(ctx context.Context) (err error) {
	if !isIdle(tx.conn) {
		_, err = tx.conn.Exec(ctx, "COMMIT")
	}
	return err
}

// Run runs statements that depend on each other's results, and commits unless work fails.
func (k Kind) Run(ctx context.Context, pool *pgxpool.Pool, work func(*Tx) error) error {
	return withConn(ctx, pool, func(conn *pgx.Conn) error {
		tx := &Tx{conn: conn, kind: k}
		if err := work(tx); err != nil {
			return err
		}
		return tx.commit(ctx)
	})
}

// withConn rolls back what work leaves open, since the pool would otherwise
// replace the connection after every lock timeout.
func withConn(ctx context.Context, pool *pgxpool.Pool, work func(*pgx.Conn) error) error {
	return pool.AcquireFunc(ctx, func(pooled *pgxpool.Conn) error {
		conn := pooled.Conn()
		err := work(conn)
		if err != nil {
			// After an error, pgx prepares its statements again.
			delete(conn.PgConn().CustomData(), preparedKey)
		}
		if !isIdle(conn) {
			_, _ = conn.Exec(ctx, "ROLLBACK") // If it fails, the pool closes the connection.
		}
		return err
	})
}

func isIdle(conn *pgx.Conn) bool { return conn.PgConn().TxStatus() == 'I' }

// ClosePool waits only a moment for a pool's connections to close. Over a dead
// link pgx would take 15 s, after which it ends them by itself.
func ClosePool(pool *pgxpool.Pool) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		pool.Close()
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}
