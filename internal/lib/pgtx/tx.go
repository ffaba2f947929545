package pgtx

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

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

type lazyRow func(targets ...any) error

func (r lazyRow) Scan(targets ...any) error { return r(targets...) }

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

func isIdle(conn *pgx.Conn) bool { return conn.PgConn().TxStatus() == 'I' }
