package queue

import (
	"context"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// Feed describes the queues of one [Options.Feed].
type Feed struct {
	Name string
	// Served says that a server is running for them. If none is, they are all stalled.
	Served bool
	// Queues have no Lag, and their Filter is the request as it is stored, since the source is not asked.
	Queues []Status
}

// Inspect describes a database's queues of one kind of source, and needs no running [Store].
func Inspect(ctx context.Context, pool *pgxpool.Pool, source string) (feeds []Feed, err error) {
	var name string
	err = newDatabase(pool, "", source, slog.Default()).fetch(ctx, pgtx.Query{
		SQL: `SELECT DISTINCT feed_name FROM pgfeed.queues WHERE source = $1 ORDER BY 1`, Arguments: []any{source},
		Read: forEach([]any{&name}, func() { feeds = append(feeds, Feed{Name: name}) }),
	})
	for i := 0; err == nil && i < len(feeds); i++ {
		feeds[i], err = inspectFeed(ctx, newDatabase(pool, feeds[i].Name, source, slog.Default()))
	}
	return feeds, err
}

func inspectFeed(ctx context.Context, db *database) (Feed, error) {
	var r roster
	if err := db.fetch(ctx, r.queryInstances(db.feed, db.kind)); err != nil {
		return Feed{}, err
	}
	feed := Feed{Name: db.feed, Served: len(r.instances) > 0}
	stored, err := db.describe(ctx, selector{})
	for _, q := range stored {
		feed.Queues = append(feed.Queues, q.Status)
	}
	return feed, err
}
