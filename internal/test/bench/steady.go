package main

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	postgresCores metric = "Postgres's cores"
	coresOfOthers metric = "cores less the writer's"
	writeRate     metric = "writes/s"
)

// steadyWriter commits at a fixed rate, and tells how busy Postgres has been since it began.
type steadyWriter struct {
	db      *database
	conn    *pgx.Conn
	backend int
	// running has the writing goroutine, and its failure.
	running *audience
	written atomic.Int64

	began                time.Time
	allBefore, ownBefore time.Duration
}

// writeSteadily runs a statement with $1 counting up from first. With no statement, it only measures.
func (db *database) writeSteadily(ctx context.Context, sql string, first int, pace time.Duration) (*steadyWriter, error) {
	conn, err := pgx.Connect(ctx, db.url)
	if err != nil {
		return nil, err
	}
	w := &steadyWriter{db: db, conn: conn, backend: int(conn.PgConn().PID()), running: newAudience(ctx)}
	if w.allBefore, w.ownBefore, err = w.cpu(ctx); err != nil {
		w.close()
		return nil, err
	}
	w.began = time.Now()
	if sql == "" {
		return w, nil
	}
	w.running.start(func() error {
		// Unlike a ticker, this makes up for the turns that it has missed.
		for n := 0; ; n++ {
			if err := w.running.wait(time.After(time.Duration(n)*pace - time.Since(w.began))); err != nil {
				return err
			}
			if _, err := conn.Exec(ctx, sql, first+n); err != nil {
				return err
			}
			w.written.Add(1)
		}
	})
	return w, nil
}

func (w *steadyWriter) cpu(ctx context.Context) (all, own time.Duration, err error) {
	all, err = w.db.postgresCPU(ctx)
	used, unread := usageOf(w.backend)
	return all, used.cpu, cmp.Or(err, unread)
}

// figures also ends the writing.
func (w *steadyWriter) figures(ctx context.Context) (figures, error) {
	failure := w.running.dismiss()
	all, own, err := w.cpu(ctx)
	all, own, seconds := all-w.allBefore, own-w.ownBefore, time.Since(w.began).Seconds()
	return figures{
		postgresCores: all.Seconds() / seconds, coresOfOthers: (all - own).Seconds() / seconds, writeRate: float64(w.written.Load()) / seconds,
	}, cmp.Or(failure, err)
}

func (w *steadyWriter) close() {
	_ = w.running.dismiss() // A failure is told by figures.
	_ = w.conn.Close(context.Background())
}
