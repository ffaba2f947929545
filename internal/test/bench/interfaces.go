package main

import (
	"context"
	"fmt"
	"io"
	"time"
)

// shape is a table that is read whole.
type shape struct {
	table string
	rows  int
	// note is the SQL of a row's text, from its number n.
	note string
	// snapshot and replay head its columns. The table few is timed, and any other has a rate.
	snapshot, replay metric
}

func (b *bench) shapes() []shape {
	return []shape{
		{"narrow", b.count(200_000), "md5(n::text)", "narrow snapshot/s", "narrow replay/s"},
		{"wide", b.count(10_000), `(SELECT string_agg(md5((n * i)::text), E' "é"\n') FROM generate_series(1, 200) i)`, "wide snapshot/s", "wide replay/s"},
		{"few", 20, "md5(n::text)", "20 rows ms", "20 changes ms"},
	}
}

// interfacesWorkload reads the same tables through every interface.
func interfacesWorkload(ctx context.Context, b *bench) (result report, err error) {
	const byCopy = "COPY as JSON"
	shapes := b.shapes()
	result.load = fmt.Sprintf("One client reads a table of %d rows of 150 bytes, one of %d rows of 8 KB, and one of 20, as a snapshot and from the log.", shapes[0].rows, shapes[1].rows)
	var sql string
	var tables []string
	for _, s := range shapes {
		sql, tables = sql+"CREATE TABLE "+s.table+" ("+ledgerColumns+");", append(tables, s.table)
		result.columns = append(result.columns, s.snapshot, s.replay)
	}
	for _, s := range shapes[:2] {
		result.targets = append(result.targets, target{of: webSocketName, against: byCopy, metric: s.snapshot, atLeast: 0.5})
	}
	err = b.withTables(ctx, sql, tables, func(db *database) error {
		if err := b.fillShapes(ctx, db, shapes); err != nil {
			return err
		}
		routes, err := b.routes(db)
		if err != nil {
			return err
		}
		contenders := []contender{{byCopy, func(ctx context.Context) (figures, error) { return measureShapes(ctx, shapes, db.copyOut) }}}
		for _, r := range routes {
			contenders = append(contenders, contender{r.name, func(ctx context.Context) (figures, error) {
				return r.with(ctx, func(read readWhole) (figures, error) { return measureShapes(ctx, shapes, read) })
			}})
		}
		result.rows, err = b.compare(ctx, contenders...)
		return err
	})
	return result, err
}

func (b *bench) fillShapes(ctx context.Context, db *database, shapes []shape) error {
	total := 0
	for _, s := range shapes {
		total += s.rows
		if _, err := db.pool.Exec(ctx, fmt.Sprintf("INSERT INTO %s SELECT n, 'owner ' || n, n / 7.0, %s FROM generate_series(1, %d) n", s.table, s.note, s.rows)); err != nil {
			return err
		}
	}
	if _, err := b.measureTables(ctx, db, func(srv server) (figures, error) { return nil, awaitHead(ctx, srv, total) }); err != nil {
		return err
	}
	_, err := db.pool.Exec(ctx, "VACUUM ANALYZE")
	return err
}

// readWhole reads a table from a start until it is live, checks that it got so many rows, and returns how long that took.
// It returns 0 if it has no such start.
type readWhole func(ctx context.Context, table, from string, rows int) (time.Duration, error)

func measureShapes(ctx context.Context, shapes []shape, read readWhole) (figures, error) {
	all := figures{}
	for _, s := range shapes {
		for _, start := range []struct {
			from string
			metric
		}{{"snapshot", s.snapshot}, {"oldest", s.replay}} {
			took, err := read(ctx, s.table, start.from, s.rows)
			switch {
			case err != nil:
				return nil, fmt.Errorf("%s: %w", start.metric, err)
			case took == 0:
			case s.table == "few":
				all[start.metric] = milliseconds(took)
			default:
				all[start.metric] = float64(s.rows) / took.Seconds()
			}
		}
	}
	return all, nil
}

func (db *database) copyOut(ctx context.Context, table, _ string, rows int) (time.Duration, error) {
	conn, err := db.pool.Acquire(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Release()
	began := time.Now()
	tag, err := conn.Conn().PgConn().CopyTo(ctx, io.Discard, "COPY (SELECT to_json(r) FROM "+table+" r) TO STDOUT")
	if err == nil && tag.RowsAffected() != int64(rows) {
		err = fmt.Errorf("it copied %d rows of %d", tag.RowsAffected(), rows)
	}
	return time.Since(began), err
}
