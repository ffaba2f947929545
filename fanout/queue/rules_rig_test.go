package queue_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
	"github.com/pgfeed/pgfeed/reader/memento"
)

// instance is a rig that has metrics, and numbers the jobs that it adds.
type instance struct {
	*rig
	metrics *prometheus.Registry
	lastJob int
}

var migrated = pgtest.Template{Prepare: func(t testing.TB, db *pgtest.Database) {
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Table))
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Queues))
}}

// rule runs a subtest on an instance of its own, which serves the table jobs.
func rule(t *testing.T, name string, test func(*testing.T, *instance)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		db := migrated.New(t)
		trackJobs(t, db)
		test(t, startInstance(t, db, openTables))
	})
}

func openTables(db *pgtest.Database) reader.Source {
	return changelog.New(db.Pool, changelog.Options{})
}

func openMemento(db *pgtest.Database) reader.Source { return memento.New(db.Pool, memento.Options{}) }

func startInstance(t *testing.T, db *pgtest.Database, open func(*pgtest.Database) reader.Source) *instance {
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Queues))
	own, metrics := pgtest.Open(t, db.URL), prometheus.NewRegistry()
	hub := fanout.New(own.Pool, open(own), fanout.Options{Logger: pgtest.Logger(t)})
	store := queue.New(pgtest.Open(t, db.URL).Pool, hub, queue.Options{Logger: pgtest.Logger(t), Metrics: metrics})
	stopHub, stopStore := pgtest.Run(t, hub.Run), pgtest.Run(t, store.Run)
	return &instance{rig: &rig{Database: db, t: t, store: store, stop: func() { stopStore(); stopHub() }}, metrics: metrics}
}

func (in *instance) startAnother() *instance { return startInstance(in.t, in.Database, openTables) }

func newMementoWriter(t *testing.T) (*mementosim.Writer, *pgtest.Database) {
	db := pgtest.New(t)
	writer, err := mementosim.New(t.Context(), db.Pool)
	must(t, err)
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Memento))
	return writer, db
}

// commitFinal commits blocks, and enough empty ones to make them final.
func commitFinal(t *testing.T, writer *mementosim.Writer, blocks ...mementosim.Block) {
	for _, block := range blocks {
		must(t, writer.Commit(t.Context(), block))
	}
	must(t, writer.Commit(t.Context(), make([]mementosim.Block, writer.FinalityLag)...))
}

// addJobs inserts a job for each letter, which is its team.
func (in *instance) addJobs(teams string) {
	in.Do("INSERT INTO jobs SELECT $1 + n, team FROM unnest(string_to_array($2, NULL)) WITH ORDINALITY new (team, n)", in.lastJob, teams)
	in.lastJob += len(teams)
}

func (in *instance) change(set reader.Request) error {
	return in.store.Change(in.t.Context(), "work", queue.Change{Set: set})
}

func (in *instance) wantRefused(err error, mentions string) {
	in.t.Helper()
	if refusal, ok := errors.AsType[*reader.Error](err); !ok || refusal.Code != reader.CodeBadRequest || !strings.Contains(refusal.Message, mentions) {
		in.t.Errorf("got %v, want a bad request that mentions %q", err, mentions)
	}
}

func (in *instance) createError(query string) error {
	_, err := in.store.Create(in.t.Context(), "work", request(query))
	return err
}

// metric adds up the series of a gauge or a counter.
func (in *instance) metric(name string) (sum float64) {
	families, err := in.metrics.Gather()
	must(in.t, err)
	for _, family := range families {
		if family.GetName() == name {
			for _, series := range family.Metric {
				sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
			}
		}
	}
	return sum
}

func (in *instance) awaitMetric(name string, want float64) {
	in.t.Helper()
	pgtest.Eventually(in.t, fmt.Sprint(name, " is ", want), func() bool { return in.metric(name) == want })
}

func groupOf(item queue.Item) string { return string(item.Group) }

// worker is a watcher whose calls must succeed.
type worker struct {
	*queue.Watcher
	t *testing.T
}

func (in *instance) worker() worker { return worker{in.watch(), in.t} }

type pulled struct {
	queue.Batch
	t   *testing.T
	err error
}

func (w worker) pull(most int) pulled {
	batch, err := w.Pull(w.t.Context(), most, pgtest.Patience)
	return pulled{batch, w.t, err}
}

// pullLater begins a pull that the test will let through.
func (w worker) pullLater(most int) <-chan pulled {
	answer := make(chan pulled, 1)
	go func() { answer <- w.pull(most) }()
	return answer
}

// want checks the items as in "1/1 2/1": each id and attempt.
func (p pulled) want(items string) (batch string) {
	p.t.Helper()
	var got []string
	for _, item := range p.items() {
		got = append(got, fmt.Sprint(item.ID, "/", item.Attempt))
	}
	if strings.Join(got, " ") != items {
		p.t.Fatalf("the batch has %v, want %s", got, items)
	}
	return p.ID
}

func (p pulled) items() []queue.Item {
	p.t.Helper()
	if p.err != nil || len(p.Items) == 0 {
		p.t.Fatalf("the pull gave nothing, and %v", p.err)
	}
	return p.Items
}

func (w worker) wantNothing() {
	w.t.Helper()
	if batch, err := w.Pull(w.t.Context(), 10, 0); err != nil || len(batch.Items) > 0 {
		w.t.Fatalf("the pull gave %v, and %v", labels(batch.Items), err)
	}
}

func (w worker) ack(batch string) {
	w.t.Helper()
	must(w.t, w.Ack(w.t.Context(), batch))
}

func (w worker) nack(batch string) {
	w.t.Helper()
	must(w.t, w.Nack(w.t.Context(), batch))
}
