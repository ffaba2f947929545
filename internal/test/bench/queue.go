package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
)

// itemsPerBatchSize is how many items are acked at each size of batch.
var itemsPerBatchSize = [][2]int{{1, 2000}, {100, 30_000}, {1000, 50_000}}

func ackRate(batch int) metric { return metric(fmt.Sprintf("acked/s, batch %d", batch)) }

// worker leases up to most items and acks them, and returns how many there were.
type worker func(ctx context.Context, most int) (acked int, err error)

func queueWorkload(ctx context.Context, b *bench) (report, error) {
	const bare, deep, grouped, blocked = "bare SQL", "pgfeed, deep", "pgfeed, 1,000 groups", "pgfeed, groups, one blocked"
	const overHTTP = "pgfeed over HTTP"
	waiting := b.count(1_000_000)
	result := report{load: fmt.Sprintf("One worker leases and acks traces, with fsync on. In the deep queue, %d more wait behind them, and in the blocked group before them.", waiting)}
	for _, size := range itemsPerBatchSize {
		rate := ackRate(size[0])
		result.columns = append(result.columns, rate)
		result.targets = append(result.targets,
			target{of: pgfeedName, against: bare, metric: rate, atLeast: 0.55}, target{of: deep, against: bare, metric: rate, atLeast: 0.55},
			target{of: grouped, against: pgfeedName, metric: rate, atLeast: 0.5}, target{of: blocked, against: grouped, metric: rate, atLeast: 1 / noise})
	}
	result.targets = append(result.targets, target{of: overHTTP, against: pgfeedName, metric: ackRate(100), atLeast: 0.8})
	err := withDurablePostgres(ctx, func(_ *pgtemp.Server, db *database) (err error) {
		if err := b.command(ctx, db, "migrate", "--source", "table"); err != nil {
			return err
		}
		result.rows, err = b.compare(ctx,
			b.drainer(bare, db, stock{}, db.bareWorker), b.drainer(pgfeedName, db, stock{}, socketWorker), b.drainer(deep, db, stock{waiting: waiting}, socketWorker),
			b.drainer(overHTTP, db, stock{}, httpWorker), b.drainer(grouped, db, stock{groups: 1000}, socketWorker), b.drainer(blocked, db, stock{waiting: waiting, groups: 1000}, socketWorker))
		return err
	})
	return result, err
}

// stock is what a queue holds besides the items that are measured, and how many groups those have.
type stock struct{ waiting, groups int }

// Items are made in SQL, from one stored value, so that each is compressed only once.
const (
	fillQueueSQL = `
		WITH q AS (UPDATE pgfeed.queues SET added = $1, last_place = $1 RETURNING id)
		INSERT INTO pgfeed.queue_items (queue, place, id, added_at, event_id, position, message)
		SELECT id, n, n, now(), decode(md5(n::text), 'hex'), 0, message FROM q, sample, generate_series(1, $1::bigint) n`
	// The first $3 items have one group, whose first waits for a day. The others take turns in $2 groups.
	fillGroupsSQL = `
		WITH q AS (UPDATE pgfeed.queues SET added = $1, last_place = $1, group_by = 'key', grouped_through = $1 RETURNING id)
		INSERT INTO pgfeed.queue_items (queue, place, id, added_at, event_id, position, message, group_key, is_scheduled, leased_until)
		SELECT id, n, n, now(), decode(md5(n::text), 'hex'), 0, message,
		       convert_to('account ' || CASE WHEN n <= $3 THEN -1 ELSE n % $2 END, 'UTF8'), n = 1 OR n - $3 BETWEEN 1 AND $2,
		       CASE WHEN n - $3 BETWEEN 1 AND $2 THEN now() WHEN n = 1 THEN now() + '1 day' ELSE 'infinity' END
		FROM q, sample, generate_series(1, $1::bigint) n`
)

func (b *bench) drainer(name string, db *database, held stock, hire func(context.Context, server) (worker, func(), error)) contender {
	kind := b.pgfeed(name, nativeProtocol, "--source", "table", "--public", "--queue-token", "bench", "--max-queue-depth", "2000000")
	return contender{name, func(ctx context.Context) (figures, error) {
		return b.measureServer(ctx, kind, db, func(srv server) (figures, error) {
			if err := b.fillQueue(ctx, db, srv, held); err != nil {
				return nil, err
			}
			work, dismiss, err := hire(ctx, srv)
			if err != nil {
				return nil, err
			}
			defer dismiss()
			rates, err := b.drain(ctx, work)
			var left int
			if err == nil {
				err = db.pool.QueryRow(ctx, "SELECT count(*) FROM pgfeed.queue_items").Scan(&left)
			}
			if err == nil && left != held.waiting {
				err = fmt.Errorf("%d items are left, and %d should be", left, held.waiting)
			}
			return rates, err
		})
	}}
}

func (b *bench) fillQueue(ctx context.Context, db *database, srv server, held stock) error {
	if _, err := db.pool.Exec(ctx, "TRUNCATE pgfeed.queues CASCADE; DROP TABLE IF EXISTS sample"); err != nil {
		return err
	}
	if _, err := client.CreateQueue(ctx, srv.address+"/table/_queue/work", client.Options{Token: "bench"}); err != nil {
		return err
	}
	items := held.waiting
	for _, size := range itemsPerBatchSize {
		items += b.count(size[1])
	}
	var fill pgx.Batch
	fill.Queue("INSERT INTO sample VALUES ($1)", sampleTrace().JSON())
	if held.groups == 0 {
		fill.Queue(fillQueueSQL, items)
	} else {
		fill.Queue(fillGroupsSQL, items, held.groups, held.waiting)
	}
	_, err := db.pool.Exec(ctx, "CREATE TABLE sample (message bytea)")
	if err == nil {
		err = db.pool.SendBatch(ctx, &fill).Close()
	}
	for _, settle := range []string{"VACUUM ANALYZE pgfeed.queue_items", "CHECKPOINT"} {
		if err == nil {
			_, err = db.pool.Exec(ctx, settle)
		}
	}
	return err
}

func (b *bench) drain(ctx context.Context, work worker) (figures, error) {
	rates := figures{}
	for _, size := range itemsPerBatchSize {
		items, began := b.count(size[1]), time.Now()
		for left := items; left > 0; {
			acked, err := work(ctx, min(size[0], left))
			if err != nil || acked == 0 {
				return nil, fmt.Errorf("with %d items to go, %d were acked: %w", left, acked, err)
			}
			left -= acked
		}
		rates[ackRate(size[0])] = float64(items) / time.Since(began).Seconds()
	}
	return rates, nil
}

// bareWorker is the usual queue in SQL, on the same table, and does nothing with the items.
func (db *database) bareWorker(context.Context, server) (worker, func(), error) {
	var queue, front int64
	return func(ctx context.Context, most int) (int, error) {
		if queue == 0 {
			if err := db.pool.QueryRow(ctx, "SELECT id FROM pgfeed.queues").Scan(&queue); err != nil {
				return 0, err
			}
		}
		rows, err := db.pool.Query(ctx, `
			UPDATE pgfeed.queue_items SET leased_until = now() + '30s', attempts = attempts + 1 WHERE queue = $1 AND place = ANY (ARRAY(
				SELECT place FROM pgfeed.queue_items WHERE queue = $1 AND place > $2 AND leased_until <= now()
				ORDER BY place LIMIT $3 FOR UPDATE SKIP LOCKED))
			RETURNING place, message`, queue, front, most)
		if err != nil {
			return 0, err
		}
		var (
			ordinals []int64
			message  pgtype.DriverBytes
		)
		if _, err := pgx.ForEachRow(rows, []any{&front, &message}, func() error { ordinals = append(ordinals, front); return nil }); err != nil {
			return 0, err
		}
		deleted, err := db.pool.Exec(ctx, "DELETE FROM pgfeed.queue_items WHERE queue = $1 AND place = ANY ($2)", queue, ordinals)
		return int(deleted.RowsAffected()), err
	}, func() {}, nil
}

func socketWorker(ctx context.Context, srv server) (worker, func(), error) {
	conn, _, err := websocket.Dial(ctx, "ws://"+srv.address+"/table/_queue/work?access_token=bench", nil)
	if err != nil {
		return nil, nil, err
	}
	conn.SetReadLimit(-1)
	return workerOver(func(ctx context.Context, _ string, message []byte, answer *bytes.Buffer) error {
		if err := conn.Write(ctx, websocket.MessageText, message); err != nil {
			return err
		}
		_, text, err := conn.Reader(ctx)
		if err == nil {
			_, err = answer.ReadFrom(text)
		}
		return err
	}), func() { _ = conn.CloseNow() }, nil
}

func httpWorker(_ context.Context, srv server) (worker, func(), error) {
	transport := &http.Transport{}
	return workerOver(func(ctx context.Context, command string, message []byte, answer *bytes.Buffer) error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+srv.address+"/table/_queue/work/"+command, bytes.NewReader(message)) // The URL is valid.
		request.Header.Set("Authorization", "Bearer bench")
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		_, err = answer.ReadFrom(response.Body)
		return err
	}), transport.CloseIdleConnections, nil
}

func workerOver(send func(ctx context.Context, command string, message []byte, answer *bytes.Buffer) error) worker {
	var answer bytes.Buffer
	exchange := func(ctx context.Context, command, fields, want string) error {
		answer.Reset()
		err := send(ctx, command, []byte(`{"type":"`+command+`",`+fields+`}`), &answer)
		if err == nil && !bytes.HasPrefix(answer.Bytes(), []byte(want)) {
			err = fmt.Errorf("the server answered %.200s", answer.Bytes())
		}
		return err
	}
	return func(ctx context.Context, most int) (int, error) {
		const opening = `{"type":"items","batch":"`
		if err := exchange(ctx, "pull", fmt.Sprintf(`"max":%d`, most), opening); err != nil {
			return 0, err
		}
		batch, items, _ := bytes.Cut(answer.Bytes()[len(opening):], []byte(`"`))
		count := bytes.Count(items, []byte(`,"attempt":1,`))
		return count, exchange(ctx, "ack", `"batch":"`+string(batch)+`"`, `{"type":"acked"`)
	}
}
