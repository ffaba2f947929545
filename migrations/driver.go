package migrations

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

// openBounded returns a handle whose transactions and queries have the bounds,
// since goose has no hook for that. No transaction begins once the lock is lost.
func openBounded(pool *pgxpool.Pool, held *lock) *sql.DB {
	// The pool's hooks may supply its password or set its role.
	config, hooks := pool.Config(), []stdlib.OptionOpenDB{}
	if config.BeforeConnect != nil {
		hooks = append(hooks, stdlib.OptionBeforeConnect(config.BeforeConnect))
	}
	if config.AfterConnect != nil {
		hooks = append(hooks, stdlib.OptionAfterConnect(config.AfterConnect))
	}
	return sql.OpenDB(boundedConnector{stdlib.GetConnector(*config.ConnConfig, hooks...), held})
}

type boundedConnector struct {
	driver.Connector
	held *lock
}

func (c boundedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return boundedConn{conn.(*stdlib.Conn), c.held}, nil
}

type boundedConn struct {
	*stdlib.Conn
	held *lock
}

func (c boundedConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if err := c.held.renew(ctx); err != nil {
		return nil, err
	}
	tx, err := c.Conn.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	if _, err := c.ExecContext(ctx, bounds, nil); err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return tx, nil
}

// QueryContext gives a query that is outside a transaction one of its own.
func (c boundedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if c.Conn.Conn().PgConn().TxStatus() != 'I' {
		return c.Conn.QueryContext(ctx, query, args)
	}
	tx, err := c.BeginTx(ctx, driver.TxOptions{})
	if err != nil {
		return nil, err
	}
	rows, err := c.Conn.QueryContext(ctx, query, args)
	if err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return committingRows{rows, tx}, nil
}

type committingRows struct {
	driver.Rows
	tx driver.Tx
}

func (r committingRows) Close() error { return errors.Join(r.Rows.Close(), r.tx.Commit()) }
