package pgtx

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Session is a connection outside a pool, on which a kind's settings apply to every query.
// Each query is a transaction by itself, and its result must be small.
type Session struct {
	conn      *pgx.Conn
	expiresAt time.Time
}

var errPooled = errors.New("a pooler keeps no settings")

// Connect opens a session on a connection like the pool's. Its statements get as long as ctx has left.
func (k Kind) Connect(ctx context.Context, pool *pgxpool.Pool) (*Session, error) {
	millis, config := statementMillis(ctx), pool.Config()
	conn, err := Connect(ctx, config)
	if err != nil {
		return nil, err
	}
	s := &Session{conn: conn, expiresAt: time.Now().Add(config.MaxConnLifetime)}
	if err := s.configure(ctx, k, millis); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Session) configure(ctx context.Context, k Kind, millis int32) error {
	pooled, err := IsPooled(ctx, s.conn)
	if err != nil {
		return err
	}
	if pooled {
		return errPooled
	}
	var batch pgx.Batch
	batch.Queue(strings.ReplaceAll(k.settings, isLocal, "false"), millis)
	batch.Queue(strings.Replace(k.lockTimeout, " LOCAL", "", 1))
	return s.conn.SendBatch(ctx, &batch).Close()
}

// Query runs one query.
func (s *Session) Query(ctx context.Context, query Query) error {
	rows, err := s.conn.Query(ctx, query.SQL, query.Arguments...)
	if err != nil {
		return err
	}
	return query.read(rows)
}

// IsSpent reports whether the connection has failed, or has had the lifetime that the pool gives its own.
func (s *Session) IsSpent() bool { return s.conn.IsClosed() || time.Now().After(s.expiresAt) }

// Close ends the connection.
func (s *Session) Close() { Close(s.conn.PgConn()) }
