package iotaindexer_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
)

// lockCounter asks what a reader holds after each of its statements but the last, whose ranges those before have covered.
type lockCounter struct {
	db   *pgtest.Database
	most int64
}

func (*lockCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (l *lockCounter) TraceQueryEnd(_ context.Context, conn *pgx.Conn, _ pgx.TraceQueryEndData) {
	l.most = max(l.most, l.db.Count("SELECT count(*) FROM pg_locks WHERE pid = $1", conn.PgConn().PID()))
}

func TestReadLocksOnlyAFewOfManyPartitions(t *testing.T) {
	t.Parallel()
	epochs := 40
	if pgtest.Long() {
		epochs = 900
	}
	c := newChain(t, pgtest.New(t), sim.Of2026)
	for range epochs {
		c.commit(busy)
		must(t, c.EndEpoch(t.Context()))
	}
	locks, config := &lockCounter{db: c.db}, c.db.Config()
	config.ConnConfig.Tracer = locks
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	defer pool.Close()
	c.source = iotaindexer.New(pool, iotaindexer.Options{})
	for _, filters := range []url.Values{nil, {"senders": {bob}}, {"objects": {sim.Book}}, {"modules": {sim.Address("3")}}, {"event_types": {sim.Dex}, "senders": {alice}}, {"event_types": {sim.Clock}}} {
		c.wantFrom(c.subscribe("from=oldest&"+filters.Encode()), filters, 0)
		c.wantBack(filters, 0)
	}
	must(t, c.Prune(t.Context(), epochs/2))
	if status, err := c.source.Status(t.Context()); err != nil || status.Oldest != int64(epochs/2) {
		t.Errorf("the status is %+v, with %v", status, err)
	}
	if t.Logf("%d locks with %d epochs", locks.most, epochs); locks.most > 72 || locks.most < 10 {
		t.Errorf("a read held %d locks", locks.most)
	}
}

// commitWithout commits as an indexer does at a level that leaves some tables out.
func (c *chain) commitWithout(tables ...string) {
	first := len(c.Chain)
	c.commit(busy)
	c.db.Do("ALTER TABLE watermarks ADD IF NOT EXISTS max_committed_tx bigint")
	for _, table := range tables {
		c.db.Do(fmt.Sprintf("DELETE FROM %s WHERE tx_sequence_number >= %d", table, first))
	}
	c.db.Do(`INSERT INTO watermarks SELECT tablename, 0, $1 FROM pg_tables WHERE schemaname = 'public' AND tablename <> ALL ($2)
		ON CONFLICT (entity) DO UPDATE SET max_committed_tx = $1`, len(c.Chain)-1, append([]string{}, tables...))
}

func (c *chain) wantExamined(mentions string) {
	c.t.Helper()
	if findings := fmt.Sprint(c.source.(driver.Examiner).Examine(c.t.Context())); !strings.Contains(findings, mentions) {
		c.t.Errorf("%s does not mention %q", findings, mentions)
	}
}

func TestUnwrittenTableIsNeverAnEmptyStream(t *testing.T) {
	t.Parallel()
	for table, query := range map[string]string{
		"tx_recipients": "recipients=0xb0b", "tx_calls_mod": "functions=0x2::pay", "tx_changed_objects": "objects=0xb00c", "tx_kinds": "kinds=programmable",
		"events": "modules=0x3", "tx_senders": "senders=0xb0b", "tx_wrapped_or_deleted_objects": "objects=0xb00c",
	} {
		t.Run(table, func(t *testing.T) {
			t.Parallel()
			c := newChain(t, pgtest.New(t), sim.Of2026)
			c.commitWithout()
			client, other := c.subscribe("from=oldest&"+query), c.subscribe("from=oldest")
			c.commitWithout(table)
			for _, err := range []error{client.TryDrain(), c.refusal(query), readertest.PageBack(t, c.source, query).Page(1, 1)} {
				wantError(t, err, reader.CodeUnavailable, "does not write "+table)
			}
			if len(client.Entries) == 0 || client.Complete > 0 {
				t.Errorf("it holds %v, and is complete through %d", client.Entries, client.Complete)
			}
			if table == "events" || table == "tx_senders" {
				c.wantExamined("no stream can be served")
				return
			}
			c.wantFrom(other, nil, 0)
			field, _, _ := strings.Cut(query, "=")
			c.wantExamined("not " + field + ", since")
		})
	}
}

func TestTableThatWasNeverWrittenIsNeverAnEmptyStream(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	clients, tail := []*readertest.Client{c.subscribe("recipients=0xb0b"), c.subscribe("addresses=0xb0b")}, readertest.Tail(c.source, false)
	start, err := tail.Start(t.Context())
	must(t, err)
	c.commitWithout("tx_recipients")
	for _, client := range clients {
		wantError(t, client.TryDrain(), reader.CodeUnavailable, "does not write tx_recipients")
		if client.CanFollow(start.End, readAll(t, tail, start.End)) {
			t.Errorf("%v would go by a tail that has no recipients", client.Request)
		}
	}

	// The watermarks follow the checkpoint.
	senders := c.subscribe("senders=0xb0b")
	c.commit(busy)
	c.db.Do("DELETE FROM tx_senders WHERE tx_sequence_number >= 3")
	wantError(t, senders.TryDrain(), reader.CodeUnavailable, "does not write tx_senders")
}

var everyKindOfRead = []string{"", "senders=0xb0b", "objects=0xb00c", "modules=0x3", "kinds=genesis"}

func TestLoweredLevelEndsNoStreamAndRaisedLevelHidesNoGap(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.commitWithout()
	var clients []*readertest.Client
	for _, query := range everyKindOfRead {
		clients = append(clients, c.subscribe(query))
	}

	// At first no watermark tells of the lower level.
	lowered := []string{"events", "tx_senders", "tx_kinds", "tx_input_objects", "tx_changed_objects"}
	c.commitWithout(lowered...)
	c.db.Do("UPDATE watermarks SET max_committed_tx = 2")
	for _, client := range clients {
		if !wantError(t, client.TryDrain(), reader.CodeUnavailable, "does not write").Retry {
			t.Errorf("%v would end", client.Request)
		}
	}

	c.commitWithout(lowered...)
	c.commitWithout()
	for i, query := range everyKindOfRead {
		for _, client := range []*readertest.Client{clients[i], c.subscribe("from=oldest&" + query)} {
			if oldest := wantError(t, client.TryDrain(), reader.CodeHistoryUnavailable, "left out").Oldest; oldest != 3 {
				t.Errorf("%v is sent to checkpoint %d", client.Request, oldest)
			}
		}
	}
	c.wantFrom(c.subscribe("start_checkpoint=3&senders="+bob), url.Values{"senders": {bob}}, 3)
}

func TestEventsThatWereNeverWrittenEndNoStream(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.commitWithout("events")
	for _, query := range everyKindOfRead[:4] {
		wantError(t, c.subscribe("from=oldest&"+query).TryDrain(), reader.CodeUnavailable, "does not write events")
	}
	c.wantExamined("does not write events")
}

func TestDoctorKnowsWhatTheTailNeeds(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	role := c.db.As("SELECT ON ALL TABLES IN SCHEMA public")
	c.db.Do("REVOKE SELECT ON tx_recipients FROM " + role.Config().ConnConfig.User)
	c.source = iotaindexer.New(role.Pool, iotaindexer.Options{})
	c.wantExamined("no live stream can be served; grant SELECT on tx_recipients")
}

func TestWholeStretchIsCountedOnce(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.commitWithout()
	c.padThrough(70_000)
	read := func() error { return c.subscribe("from=oldest&kinds=genesis").TryDrain() }
	must(t, read())
	c.db.Do("DELETE FROM tx_senders WHERE tx_sequence_number = 69000")
	must(t, read())
	c.source = iotaindexer.New(c.db.Pool, iotaindexer.Options{})
	wantError(t, read(), reader.CodeHistoryUnavailable, "left out")
}

// padThrough adds empty transactions to a chain of one checkpoint.
func (c *chain) padThrough(last int) {
	c.db.Do(fmt.Sprintf(`
		INSERT INTO tx_senders SELECT n, '' FROM generate_series(3, %[1]d) n;
		INSERT INTO transactions SELECT n, '', '', '', 0, 0, '{}', 1, '{}' FROM generate_series(3, %[1]d) n;
		UPDATE checkpoints SET network_total_transactions = %[1]d + 1, max_tx_sequence_number = %[1]d;
		UPDATE watermarks SET max_committed_tx = %[1]d`, last))
}
