package pgtx

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// closeTimeout is how long closing may wait for a link that may be dead.
const closeTimeout = time.Second

// ConnConfig returns the configuration that a pool would use for its next
// connection. The pool's BeforeConnect may supply a password or choose a host.
func ConnConfig(ctx context.Context, pool *pgxpool.Config) (*pgx.ConnConfig, error) {
	config := pool.ConnConfig.Copy()
	if pool.BeforeConnect == nil {
		return config, nil
	}
	return config, pool.BeforeConnect(ctx, config)
}

// Connect makes a connection like a pool's, which the pool does not count.
func Connect(ctx context.Context, pool *pgxpool.Config) (*pgx.Conn, error) {
	config, err := ConnConfig(ctx, pool)
	if err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if pool.AfterConnect != nil {
		if err := pool.AfterConnect(ctx, conn); err != nil {
			Close(conn.PgConn())
			return nil, err
		}
	}
	return conn, nil
}

// IsPooled reports whether a connection leads to a pooler such as PgBouncer,
// which makes up the process id that it gives its clients.
func IsPooled(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var pid uint32
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid); err != nil {
		return false, err
	}
	return pid != conn.PgConn().PID(), nil
}

// Close ends a connection, and waits only a moment for that.
func Close(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = conn.Close(ctx)
}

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
	case <-time.After(closeTimeout):
	}
}
