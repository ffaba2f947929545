package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/migrations"
)

const (
	unfinalBlocks = 64

	indexerFile = `
status: SELECT block_num AS head, block_num - 64 AS final FROM sync
commits: sync
oldest: never
tables: [{name: logs, block: block, order: [log_index]}]`

	// A row is a token's transfer. The floor and the subscribers look for its last two columns.
	logsSQL = `
		CREATE TABLE sync AS SELECT 0::bigint AS block_num;
		CREATE TABLE logs (block bigint, log_index int, tx_hash text, token text, sender text, recipient text, amount numeric(78, 0),
		                   receipt json, global_sequence text, PRIMARY KEY (block, log_index))`
	// writeLogsSQL takes the first and the last block, and the rows of each.
	writeLogsSQL = `
		WITH moved AS (UPDATE sync SET block_num = $2::bigint)
		INSERT INTO logs SELECT b, i, '0x' || md5(n) || md5(n), rpad('0x', 42, 'a'), rpad('0x' || md5(n), 42, 'b'), rpad('0x' || md5(n), 42, 'c'), 1e18 * i,
		                        '{"receiver":"` + hotAccount + `"}', n
		FROM generate_series($1::bigint, $2) b, generate_series(1, $3::int) i, concat((b - 1) * $3 + i) n ORDER BY b, i`
	logsQuery = `SELECT block, block, to_json(logs)::text FROM logs`
)

func indexerWorkload(ctx context.Context, b *bench) (report, error) {
	file := filepath.Join(b.folder, "indexer.yaml")
	if err := os.WriteFile(file, []byte(indexerFile), 0o600); err != nil {
		return report{}, err
	}
	small, large, replayed := b.latencyLoad(), b.latencyLoad(), b.count(2000)
	large.tracesPerBlock, large.pace, large.warmUp, large.blocks = b.count(1000), b.pause(200*time.Millisecond), b.count(5), b.count(60)
	result := report{
		load: fmt.Sprintf("One subscriber, with %d blocks not final. Small is %v, and large %v, each timed to a block's last row. The replay has %d blocks of 100.",
			unfinalBlocks, small, large, replayed),
		columns: []metric{medianLatency, tailLatency, replayRate, peakMemory},
		targets: []target{
			{of: "pgfeed, small", against: "floor, small", metric: medianLatency, atMost: 2},
			{of: "pgfeed, large", against: "floor, large", metric: medianLatency, atMost: 2},
			{of: "pgfeed, replay", against: "floor, replay", metric: replayRate, atLeast: 0.5},
		},
	}
	var contenders []contender
	add := func(name string, blocks, rows int, measure func(context.Context, *database, server) (figures, error)) {
		for _, kind := range []serverKind{b.floor("--indexer"), b.pgfeed(pgfeedName, indexerProtocol, "--source", "indexer", "--indexer", file, "--public")} {
			contenders = append(contenders, contender{kind.name + ", " + name, func(ctx context.Context) (measured figures, err error) {
				err = b.withLogs(ctx, blocks, rows, func(db *database) error {
					measured, err = b.measureServer(ctx, kind, db, func(srv server) (figures, error) { return measure(ctx, db, srv) })
					return err
				})
				return measured, err
			}})
		}
	}
	add("small", 5000, 1, func(ctx context.Context, db *database, srv server) (figures, error) {
		return db.measureLogs(ctx, srv, 5000, small)
	})
	add("large", 2*unfinalBlocks, large.tracesPerBlock, func(ctx context.Context, db *database, srv server) (figures, error) {
		return db.measureLogs(ctx, srv, 2*unfinalBlocks, large)
	})
	add("replay", replayed, 100, func(ctx context.Context, _ *database, srv server) (figures, error) {
		return measureReplay(ctx, srv, wholeHistory, numbersAfter(0, replayed*100))
	})
	var err error
	result.rows, err = b.compare(ctx, contenders...)
	return result, err
}

func numbersAfter(last, count int) []int64 {
	numbers := make([]int64, count)
	for i := range numbers {
		numbers[i] = int64(last + 1 + i)
	}
	return numbers
}

// withLogs lends use an indexer's database with some history.
func (b *bench) withLogs(ctx context.Context, blocks, rows int, use func(*database) error) error {
	return b.withEmptyDatabase(ctx, func(db *database) error {
		_, err := db.pool.Exec(ctx, logsSQL)
		if err == nil {
			_, err = db.pool.Exec(ctx, writeLogsSQL, 1, blocks, rows)
		}
		if err == nil {
			err = migrations.UpWith(ctx, db.pool, migrations.Indexer, migrations.Options{CommitTable: "sync"})
		}
		if err == nil {
			_, err = db.pool.Exec(ctx, "VACUUM ANALYZE")
		}
		if err == nil {
			_, err = db.pool.Exec(ctx, commitClockSQL)
		}
		if err != nil {
			return err
		}
		return use(db)
	})
}

func (db *database) measureLogs(ctx context.Context, srv server, head int, l load) (figures, error) {
	s, err := subscribe(ctx, srv, request{Accounts: []string{hotAccount}}, new(atomic.Int64))
	if err != nil {
		return nil, err
	}
	defer s.socket.close()
	for i, pace := 1, time.Tick(l.pace); i <= l.warmUp+l.blocks; i++ {
		<-pace
		if _, err := db.pool.Exec(ctx, writeLogsSQL, head+i, head+i, l.tracesPerBlock); err != nil {
			return nil, err
		}
		if err := s.receiveUntil(func() bool { return len(s.receipts) >= i*l.tracesPerBlock }); err != nil {
			return nil, err
		}
	}
	committed, err := db.commitTimes(ctx)
	if err != nil {
		return nil, err
	}
	var latencies []float64
	for i := l.warmUp + 1; i <= l.warmUp+l.blocks; i++ {
		latencies = append(latencies, milliseconds(time.Duration(s.receipts[i*l.tracesPerBlock-1].at-committed[int64(head+i)])))
	}
	slices.Sort(latencies)
	used, err := usageOf(srv.pid)
	return figures{medianLatency: quantile(latencies, 0.5), tailLatency: quantile(latencies, 0.99), peakMemory: used.peakResidentMiB},
		cmp.Or(err, checkDeliveries(s.receipts, numbersAfter(head*l.tracesPerBlock, (l.warmUp+l.blocks)*l.tracesPerBlock)))
}
