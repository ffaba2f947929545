package pgtx

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Query is a SELECT whose rows may be many or large.
type Query struct {
	SQL       string
	Arguments []any
	// Read takes the rows. It may stop early, and need not close them.
	Read func(pgx.Rows) error
	// Replan says that the best plan depends on the arguments.
	Replan bool
}

// AddTo puts the query into a batch.
func (q Query) AddTo(batch *pgx.Batch) { batch.Queue(q.SQL, q.Arguments...).Query(q.read) }

func (q Query) read(rows pgx.Rows) (err error) {
	// The rows of a query that has failed cannot even describe their columns.
	if q.Read != nil && rows.Err() == nil {
		err = q.Read(rows)
	}
	rows.Close()
	return cmp.Or(err, rows.Err())
}

// Fetch runs queries in one transaction and one round trip, as [Tx.Fetch] does.
func (k Kind) Fetch(ctx context.Context, pool *pgxpool.Pool, queries ...Query) error {
	return k.Run(ctx, pool, func(tx *Tx) error { return tx.Fetch(ctx, queries...) })
}

// Fetch runs queries and commits, so it must be the transaction's last call.
//
// A backend that is blocked sending their rows holds its locks for no longer
// than [IdleTimeout]. Where TCP cannot see to that, as on a Unix socket, the rows
// wait in cursors until after the commit, which about doubles the server's work.
func (tx *Tx) Fetch(ctx context.Context, queries ...Query) error {
	timesOut, err := hasTCPTimeout(ctx, tx.conn)
	if err != nil {
		return err
	}
	if !timesOut {
		return tx.fetchAfterCommit(ctx, queries)
	}
	var statements pgx.Batch
	statements.Queue(setTCPTimeout)
	for _, query := range queries {
		if query.Replan {
			statements.Queue("SET LOCAL plan_cache_mode = force_custom_plan")
		}
		query.AddTo(&statements)
	}
	statements.Queue("COMMIT")
	return tx.send(ctx, &statements)
}

var setTCPTimeout = fmt.Sprint("SET LOCAL tcp_user_timeout = ", IdleTimeout.Milliseconds())

// hasTCPTimeout asks the backend, which reads the setting back from its socket.
// A pooler or proxy may be reached over TCP and yet use a Unix socket itself.
func hasTCPTimeout(ctx context.Context, conn *pgx.Conn) (bool, error) {
	const key = "pgfeed.tcp_timeout"
	data := conn.PgConn().CustomData()
	has, known := data[key].(bool)
	if known {
		return has, nil
	}
	probe := "SELECT " + Set("tcp_user_timeout", fmt.Sprint(IdleTimeout.Milliseconds())) + " <> '0'"
	err := conn.QueryRow(ctx, probe, pgx.QueryExecModeExec).Scan(&has)
	if err == nil {
		data[key] = has
	}
	return has, err
}

func (tx *Tx) fetchAfterCommit(ctx context.Context, queries []Query) error {
	p := pipeline{conn: tx.conn}
	if !tx.hasBegun {
		tx.hasBegun = true
		for _, statement := range tx.kind.opening(ctx).QueuedQueries {
			p.add(Query{SQL: statement.SQL, Arguments: statement.Arguments})
		}
	} else if isIdle(tx.conn) {
		return errEnded
	}
	return p.fetch(ctx, queries)
}

// pipeline is statements that are sent together, which also keeps a pooler on
// one backend from the cursors' birth to their end. A pgx.Batch will not do,
// because it asks what FETCH returns before the cursor exists.
type pipeline struct {
	conn    *pgx.Conn
	batch   pgconn.Batch
	queries []Query
	err     error
}

var binaryResults = []int16{pgx.BinaryFormatCode}

func (p *pipeline) add(query Query) {
	var encoded pgx.ExtendedQueryBuilder
	p.err = cmp.Or(p.err, encoded.Build(p.conn.TypeMap(), nil, query.Arguments))
	p.batch.ExecParams(query.SQL, encoded.ParamValues, nil, encoded.ParamFormats, binaryResults)
	p.queries = append(p.queries, query)
}

func cursorName(i int) string { return "pgfeed_" + strconv.Itoa(i) }

func (p *pipeline) fetch(ctx context.Context, queries []Query) (err error) {
	// A fetch that was cut short may have left its cursors on this backend.
	p.add(Query{SQL: "CLOSE ALL"})
	for i, query := range queries {
		p.add(Query{SQL: "DECLARE " + cursorName(i) + " SCROLL CURSOR WITH HOLD FOR " + query.SQL, Arguments: query.Arguments})
		// COMMIT would run the query too, but out of the reach of statement_timeout.
		p.add(Query{SQL: "MOVE ALL IN " + cursorName(i)})
		p.add(Query{SQL: "MOVE ABSOLUTE 0 IN " + cursorName(i)})
	}
	p.add(Query{SQL: "COMMIT"})
	for i, query := range queries {
		p.add(Query{SQL: "FETCH ALL IN " + cursorName(i), Read: query.Read})
	}
	p.add(Query{SQL: "CLOSE ALL"})
	if p.err != nil {
		return p.err
	}

	if tracer := p.conn.Config().Tracer; tracer != nil {
		for _, query := range slices.Backward(queries) {
			traced := tracer.TraceQueryStart(ctx, p.conn, pgx.TraceQueryStartData{SQL: query.SQL, Args: query.Arguments})
			defer func() { tracer.TraceQueryEnd(traced, p.conn, pgx.TraceQueryEndData{Err: err}) }()
		}
	}
	return p.send(ctx)
}

func (p *pipeline) send(ctx context.Context) error {
	var failure error
	results := p.conn.PgConn().ExecBatch(ctx, &p.batch)
	for i := 0; failure == nil && results.NextResult(); i++ {
		failure = p.queries[i].read(pgx.RowsFromResultReader(p.conn.TypeMap(), results.ResultReader()))
	}
	return cmp.Or(results.Close(), failure)
}

// WithinBytes cuts a query short after the row that brings it to a budget, which
// is an SQL expression. The query has a column "bytes", and rises by order.
// Postgres leaves the large values of the other rows where they are stored.
func WithinBytes(columns, query, order, budget string) string {
	// A sum of bigint would be reckoned as numeric, which is several times slower.
	const bytes = `least(bytes, 2147483647)::int`
	return `SELECT ` + columns + ` FROM (
		SELECT *, sum(` + bytes + `) OVER (ORDER BY ` + order + ` ROWS UNBOUNDED PRECEDING) - ` + bytes + ` AS before FROM (` + query + `) found
	) sized WHERE before < ` + budget + ` ORDER BY ` + order
}
