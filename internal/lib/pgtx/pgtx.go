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
	"context"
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
)

// defaultTimeout bounds a transaction whose context has no deadline.
var defaultTimeout = time.Minute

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
		if _, bounded := ctx.Deadline(); !bounded {
			// Over a dead link, no word of the server's own timeout arrives.
			socket := conn.PgConn().Conn()
			defer time.AfterFunc(defaultTimeout*10/9, func() { _ = socket.SetDeadline(time.Now()) }).Stop()
		}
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
