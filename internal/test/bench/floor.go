package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/sync/errgroup"
)

// floorCommand is the least that a server can do for a commit: one prepared
// query on the connection that heard the notification, and one write to each
// socket. It knows no forks, cursors or slow clients, and validates nothing.
type floorCommand struct {
	DatabaseURL string `required:"" placeholder:"URL" help:"A migrated Memento database."`
	Listen      string `required:"" help:"Where clients connect."`
	Indexer     bool   `help:"Read the table logs of an indexer in its place."`
	TLSCert     string `name:"tls-cert" help:"A certificate, with which it serves TLS."`
	TLSKey      string `name:"tls-key" help:"Its key."`
	Chunked     bool   `help:"Relay history in bounded reads, and check its JSON."`
}

func (c *floorCommand) Run(interrupted context.Context) error {
	group, ctx := errgroup.WithContext(interrupted)
	conn, err := pgx.Connect(ctx, c.DatabaseURL)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	// The query is planned once, and by the index however small the table is.
	if _, err := conn.Exec(ctx, `SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; LISTEN pgfeed_memento; LISTEN pgfeed_indexer`); err != nil {
		return err
	}
	var lastSeq int64
	last, next := `SELECT coalesce(max(seq), 0) FROM transactions`, `SELECT seq, block_num, trace FROM transactions WHERE seq > $1 ORDER BY seq`
	if c.Indexer {
		last, next = `SELECT block_num FROM sync`, logsQuery+` WHERE block > $1 ORDER BY block, log_index`
	}
	if err := conn.QueryRow(ctx, last).Scan(&lastSeq); err != nil {
		return err
	}

	sockets := &floorSockets{topics: map[string]*topic{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /stream/{account}", func(w http.ResponseWriter, r *http.Request) { sockets.accept(ctx, w, r) })
	mux.HandleFunc("GET /history", c.relayHistory)
	web := &http.Server{Addr: c.Listen, Handler: mux, ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()

	group.Go(func() error {
		if c.TLSCert != "" {
			return web.ListenAndServeTLS(c.TLSCert, c.TLSKey)
		}
		return web.ListenAndServe()
	})
	group.Go(func() error { return relayCommits(ctx, conn, next, lastSeq, sockets) })
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func relayCommits(ctx context.Context, conn *pgx.Conn, query string, lastSeq int64, sockets *floorSockets) error {
	var (
		block int64
		trace pgtype.DriverBytes
	)
	for {
		if _, err := conn.WaitForNotification(ctx); err != nil {
			return err
		}
		rows, err := conn.Query(ctx, query, lastSeq)
		if err != nil {
			return err
		}
		_, err = pgx.ForEachRow(rows, []any{&lastSeq, &block, &trace}, func() error {
			sockets.add(block, lastSeq, trace)
			return nil
		})
		if err != nil {
			return err
		}
		sockets.flush()
	}
}
