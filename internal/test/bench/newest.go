package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"
)

const (
	pageRows = 100
	// rareSQL gives an account a few pages of rows, spread over the history. It takes the account, and the rows of which it gets one.
	rareSQL = `UPDATE logs SET recipient = $1 WHERE (block * 10 + log_index) % $2 = 0`
	// Wallets and Envio spell an address like this.
	rareAddress   = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
	barePageQuery = `SELECT to_json(logs)::text FROM logs WHERE recipient = $1 AND block <= (SELECT block_num - 64 FROM sync) ORDER BY block DESC, log_index DESC LIMIT $2`
)

func newestWorkload(ctx context.Context, b *bench) (result report, err error) {
	file := filepath.Join(b.folder, "indexer.yaml")
	if err := os.WriteFile(file, []byte(indexerFile), 0o600); err != nil {
		return report{}, err
	}
	blocks, pages := max(b.count(100_000), 1000), b.count(500)
	result = report{
		load:    fmt.Sprintf("The newest %d rows of an account that has 300 among %d, in blocks of 10. An index has the account and the block.", pageRows, blocks*10),
		columns: []metric{medianLatency, tailLatency},
		targets: []target{{of: pgfeedName, against: "bare query", metric: medianLatency, atMost: 3}},
	}
	err = b.withLogs(ctx, blocks, 10, func(db *database) error {
		_, err := db.pool.Exec(ctx, rareSQL, rareAddress, blocks*10/300)
		for _, statement := range []string{"CREATE INDEX ON logs (recipient, block)", "VACUUM ANALYZE"} {
			if err == nil {
				_, err = db.pool.Exec(ctx, statement)
			}
		}
		if err != nil {
			return err
		}
		kind := b.pgfeed(pgfeedName, indexerProtocol, "--source", "indexer", "--indexer", file, "--public")
		result.rows, err = b.compare(ctx, contender{"bare query", func(ctx context.Context) (figures, error) {
			return timePages(pages, db.barePage(ctx))
		}}, contender{kind.name, func(ctx context.Context) (figures, error) {
			return b.measureServer(ctx, kind, db, func(srv server) (figures, error) { return timePages(pages, newestPage(ctx, srv)) })
		}})
		return err
	})
	return result, err
}

// pageReader reads a page, and returns a function that counts its rows.
type pageReader func() (count func() int, err error)

func (db *database) barePage(ctx context.Context) pageReader {
	return func() (func() int, error) {
		rows, _ := db.pool.Query(ctx, barePageQuery, rareAddress, pageRows) // The rows have its error.
		texts, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
		return func() int { return len(texts) }, err
	}
}

func newestPage(ctx context.Context, srv server) pageReader {
	url := fmt.Sprintf("http://%s/indexer/events?order=desc&limit=%d&where.recipient=%s", srv.address, pageRows, rareAddress)
	return func() (func() int, error) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil) // The URL is well formed.
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return nil, err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		return func() int { return int(gjson.GetBytes(body, "events.#").Int()) }, err
	}
}

func timePages(pages int, read pageReader) (figures, error) {
	var latencies []float64
	for range pages {
		began := time.Now()
		count, err := read()
		latencies = append(latencies, milliseconds(time.Since(began)))
		if err != nil {
			return nil, err
		}
		if count() != pageRows {
			return nil, fmt.Errorf("a page has %d rows", count())
		}
	}
	slices.Sort(latencies)
	return figures{medianLatency: quantile(latencies, 0.5), tailLatency: quantile(latencies, 0.99)}, nil
}
