package queue_test

import (
	"context"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var must = pgtest.Must

// newStore returns a running store whose queue "work" has one item and allows one attempt.
func newStore(t *testing.T) (db *pgtest.Database, store *queue.Store, stop func()) {
	db = pgtest.New(t)
	db.Do("CREATE TABLE jobs (id int PRIMARY KEY)")
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Table))
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Queues))
	_, err := changelog.Track(t.Context(), db.Pool, "jobs", nil)
	must(t, err)
	hub := fanout.New(db.Pool, changelog.New(db.Pool, changelog.Options{}), fanout.Options{Logger: pgtest.Logger(t)})
	store = queue.New(db.Pool, hub, queue.Options{Logger: pgtest.Logger(t)})
	pgtest.Run(t, hub.Run)
	stop = pgtest.Run(t, store.Run)
	_, err = store.Create(t.Context(), "work", reader.Request{"max_attempts": {"1"}, "tables": {" JOBS,jobs"}})
	must(t, err)
	db.Do("INSERT INTO jobs VALUES (1)")
	return db, store, stop
}

// holdAndWait returns a watcher that holds the item, and the outcome of its second pull, which waits.
func holdAndWait(t *testing.T, store *queue.Store) (w *queue.Watcher, batch string, pulled <-chan error) {
	w, err := store.Watch(t.Context(), "work")
	must(t, err)
	t.Cleanup(w.Close)
	held, err := w.Pull(t.Context(), 1, pgtest.Patience)
	must(t, err)
	outcome := make(chan error, 1)
	go func() {
		_, err := w.Pull(t.Context(), 1, pgtest.Patience)
		outcome <- err
	}()
	return w, held.ID, outcome
}

func laterCalls(ctx context.Context, w *queue.Watcher, batch string) []error {
	_, err := w.Pull(ctx, 1, time.Duration(0))
	return []error{err, w.Extend(ctx, batch), w.Ack(ctx, batch), w.Nack(ctx, batch)}
}

func TestClosedWatcherFails(t *testing.T) {
	t.Parallel()
	db, store, _ := newStore(t)
	w, batch, pulled := holdAndWait(t, store)
	w.Close()
	for i, err := range append(laterCalls(t.Context(), w, batch), <-pulled) {
		if err == nil {
			t.Errorf("call %d succeeded", i)
		}
	}
	if db.Count("SELECT count(*) FROM pgfeed.queue_parked") != 1 {
		t.Error("closing did not count as an attempt")
	}
}

func TestWatcherOfAStoppedStoreFails(t *testing.T) {
	t.Parallel()
	db, store, stop := newStore(t)
	w, batch, pulled := holdAndWait(t, store)
	stop()
	_, refused := store.Watch(t.Context(), "work")
	for _, err := range append(laterCalls(t.Context(), w, batch), <-pulled, refused, context.Cause(w.Context())) {
		readertest.WantError(t, err, reader.CodeShuttingDown, "")
	}
	w.Close()
	if db.Count("SELECT count(*) FROM pgfeed.queue_items WHERE attempts = 0") != 1 {
		t.Error("the item was not given back unattempted")
	}
	if store.Run(t.Context()) == nil {
		t.Error("the store ran twice")
	}
}

func TestQueueStoresItsFilterInCanonicalForm(t *testing.T) {
	t.Parallel()
	db, _, _ := newStore(t)
	if db.Count(`SELECT count(*) FROM pgfeed.queue_filters HAVING bool_and(name = 'tables' AND value = 'public.jobs')`) != 1 {
		t.Error("the request is not stored as it was resolved")
	}
}

func TestQueueIsFilledAfterAFailoverHasLostItsChange(t *testing.T) {
	t.Parallel()
	db, store, _ := newStore(t)
	awaitItems := func(count int64) {
		t.Helper()
		pgtest.Eventually(t, "the queue is filled", func() bool { return db.Count("SELECT count(*) FROM pgfeed.queue_items") == count })
	}
	awaitItems(1)
	must(t, store.Change(t.Context(), "work", queue.Change{Set: reader.Request{"max_attempts": {"2"}}}))
	db.Do("INSERT INTO jobs VALUES (2)")
	awaitItems(2)
	db.Do("UPDATE pgfeed.queues SET revision = 0, max_attempts = 1; INSERT INTO jobs VALUES (3)")
	awaitItems(3)
}
