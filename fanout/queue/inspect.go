package queue

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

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
	s := &Store{pool: pool, retrySlots: semaphore.NewWeighted(1)}
	var name string
	err = s.fetch(ctx, pgtx.Query{
		SQL: `SELECT DISTINCT feed FROM pgfeed.queues WHERE source = $1 ORDER BY 1`, Arguments: []any{source},
		Read: forEach([]any{&name}, func() { feeds = append(feeds, Feed{Name: name}) }),
	})
	for i := 0; err == nil && i < len(feeds); i++ {
		var r roster
		if err = s.fetch(ctx, r.queryInstances(feeds[i].Name, source)); err == nil {
			feeds[i].Served = len(r.instances) > 0
			feeds[i].Queues, err = s.describe(ctx, feeds[i].Name, source, selector{})
		}
	}
	return feeds, err
}
