package queue_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

// rig is one instance, whose methods concern its queue "work".
type rig struct {
	*pgtest.Database
	t     *testing.T
	store *queue.Store
	stop  func()
}

// newRig serves the table jobs.
func newRig(t *testing.T) *rig { return newRigIn(t, migrated.New(t)) }

func newRigIn(t *testing.T, db *pgtest.Database) *rig {
	trackJobs(t, db)
	return start(t, db, changelog.New(db.Pool, changelog.Options{}))
}

func trackJobs(t *testing.T, db *pgtest.Database) {
	db.Do("CREATE TABLE jobs (id int PRIMARY KEY, team text)")
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Table))
	track(t, db, "jobs")
}

func track(t *testing.T, db *pgtest.Database, table string) {
	_, err := changelog.Track(t.Context(), db.Pool, table, nil)
	must(t, err)
}

// start keeps the queues in db, with connections of their own.
func start(t *testing.T, db *pgtest.Database, source reader.Source) *rig {
	return startApart(t, db, db, source)
}

func startApart(t *testing.T, db, sourceDB *pgtest.Database, source reader.Source) *rig {
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Queues))
	hub := fanout.New(sourceDB.Pool, source, fanout.Options{Logger: pgtest.Logger(t)})
	r := &rig{Database: db, t: t, store: queue.New(pgtest.Open(t, db.URL).Pool, hub, queue.Options{Logger: pgtest.Logger(t)})}
	pgtest.Run(t, hub.Run)
	r.stop = pgtest.Run(t, r.store.Run)
	return r
}

func request(query string) reader.Request {
	parsed, _ := url.ParseQuery(query)
	return reader.Request(parsed)
}

func (r *rig) create(query string) {
	r.t.Helper()
	_, err := r.store.Create(r.t.Context(), "work", request(query))
	must(r.t, err)
}

func (r *rig) update(query string) {
	r.t.Helper()
	must(r.t, r.store.Change(r.t.Context(), "work", queue.Change{Set: request(query)}))
}

func (r *rig) edit(add, remove string) error {
	return r.store.Change(r.t.Context(), "work", queue.Change{Add: request(add), Remove: request(remove)})
}

func (r *rig) status() queue.Status {
	r.t.Helper()
	status, err := r.store.Status(r.t.Context(), "work")
	must(r.t, err)
	return status
}

func (r *rig) await(what string, holds func(queue.Status) bool) {
	r.t.Helper()
	pgtest.Eventually(r.t, "the queue "+what, func() bool {
		status, err := r.store.Status(r.t.Context(), "work")
		return err == nil && holds(status)
	})
}

func (r *rig) awaitDepth(depth int64) {
	r.t.Helper()
	r.await("has its items", func(q queue.Status) bool { return q.Depth == depth })
}

func (r *rig) watch() *queue.Watcher {
	r.t.Helper()
	w, err := r.store.Watch(r.t.Context(), "work")
	must(r.t, err)
	r.t.Cleanup(w.Close)
	return w
}

// label spells an item as in "insert 1", or for a chain as in "trace 1005".
func label(item queue.Item) string {
	fields := gjson.GetManyBytes(item.Message, "op", "key.id", "type", "block_num")
	if fields[0].Exists() {
		return fields[0].Str + " " + fields[1].Str
	}
	return strings.TrimSpace(fields[2].Str + " " + fields[3].Raw)
}

func labels(items []queue.Item) (all []string) {
	for _, item := range items {
		all = append(all, label(item))
	}
	return all
}

// drain acks items through the one that has a label, and returns those of all.
func (r *rig) drain(last string) string {
	r.t.Helper()
	w := r.watch()
	defer w.Close()
	var got []string
	for !slices.Contains(got, last) {
		batch, err := w.Pull(r.t.Context(), 1000, pgtest.Patience)
		if err != nil || len(batch.Items) == 0 {
			r.t.Fatalf("after %.2000s the queue gave nothing, and %v", strings.Join(got, ", "), err)
		}
		got = append(got, labels(batch.Items)...)
		must(r.t, w.Ack(r.t.Context(), batch.ID))
	}
	return strings.Join(got, ", ")
}

// wantItems takes labels with commas between them.
func (r *rig) wantItems(want string) {
	r.t.Helper()
	all := strings.Split(want, ", ")
	if got := r.drain(all[len(all)-1]); got != want {
		r.t.Errorf("the queue gave\n%.2000s, want\n%.2000s", got, want)
	}
}
