package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// postBare sends one ready body of an item's size again and again, and reads no database.
func postBare(ctx context.Context, items int) (figures, error) {
	to, err := webhookSink()
	if err != nil {
		return nil, err
	}
	defer to.close()
	transport := &http.Transport{MaxIdleConnsPerHost: sendsAtOnce}
	defer transport.CloseIdleConnections()
	body, began := append(bytes.Repeat([]byte("x"), 500), itemMark...), time.Now()
	var (
		senders errgroup.Group
		taken   atomic.Int64
	)
	for range sendsAtOnce {
		senders.Go(func() error {
			for taken.Add(1) <= int64(items) {
				request, _ := http.NewRequestWithContext(ctx, http.MethodPost, to.url, bytes.NewReader(body)) // The URL is a server's own.
				response, err := transport.RoundTrip(request)
				if err != nil {
					return err
				}
				_ = response.Body.Close()
			}
			return nil
		})
	}
	err = senders.Wait()
	return figures{forwardRate: float64(items) / time.Since(began).Seconds()}, err
}

// pgstream needs the plugin wal2json in Postgres.
const pgstreamName = "pgstream"

// It gets its cache of subscriptions, and no injector, which is its fastest.
const pgstreamConfig = `
source: {postgres: {url: %q, mode: replication, replication: {replication_slot: bench}}}
target:
  webhooks:
    subscriptions: {store: {url: %[1]q, cache: {enabled: true}}, server: {address: "127.0.0.1:0"}}
    notifier: {worker_count: %d}`

func (b *bench) pgstream(path string) forwarderKind {
	return func(ctx context.Context, db *database, to *sink) ([]*exec.Cmd, error) {
		config := filepath.Join(b.folder, "pgstream.yaml")
		if err := os.WriteFile(config, fmt.Appendf(nil, pgstreamConfig, db.url, sendsAtOnce), 0o600); err != nil {
			return nil, err
		}
		if _, err := runProgram(ctx, path, "init", "--config", config); err != nil {
			return nil, err
		}
		// This is what its own route for subscribing stores, which cannot be asked before it runs.
		_, err := db.pool.Exec(ctx, "CREATE TABLE IF NOT EXISTS pgstream.webhook_subscriptions (url text, schema_name text, table_name text, event_types text[], PRIMARY KEY (url, schema_name, table_name))")
		if err == nil {
			_, err = db.pool.Exec(ctx, "INSERT INTO pgstream.webhook_subscriptions VALUES ($1, 'public', 'docs', '{I}')", to.url)
		}
		return []*exec.Cmd{exec.CommandContext(ctx, path, "run", "--config", config, "--log-level", "error")}, err
	}
}
