package iotaindexer_test

import (
	"encoding/json"
	"math"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/mr-tron/base58"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
)

func TestStarts(t *testing.T) {
	inEachLayout(t, func(t *testing.T, c *chain) {
		first := c.subscribe("from=now")
		c.commit(nil, busy, nil, nil, busy)
		now, past := c.subscribe(""), c.subscribe("start_checkpoint=2")
		afterStake := c.subscribe("start_after=" + base58.Encode(c.Chain[4].Digest))
		if future := c.subscribe("start_checkpoint=9"); future.At.Floor != 9 || future.Resume().At.Floor != 9 {
			t.Errorf("a start in the future is lost from %+v", future.At)
		}
		c.commit(busy, nil)

		c.wantFrom(first, nil, 0)
		c.wantFrom(now, nil, 5)
		c.wantFrom(past, nil, 2)
		must(t, afterStake.Drain().Differs(sim.Select(c.Chain[5:], nil, 0)))
		if now.Complete != 6 {
			t.Errorf("after an empty checkpoint, final is %d", now.Complete)
		}

		wantError(t, c.refusal("start_after="+base58.Encode(make([]byte, 32))), reader.CodeBadRequest, "no such transaction")
		pending := sim.Pay(alice, bob)
		pending.Digest = slices.Repeat([]byte{7}, 32)
		var last error
		must(t, c.CommitSlowly(t.Context(), func() { last = c.refusal("start_after=" + base58.Encode(pending.Digest)) }, sim.Checkpoint{pending}))
		if !wantError(t, last, reader.CodeUnavailable, "not yet in a checkpoint").Retry {
			t.Error("a transaction above the last checkpoint should be worth a retry")
		}
	})
}

func TestOptimisticTransactionIsWorthARetry(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.commit(busy)
	digest := slices.Repeat([]byte{7}, 32)
	c.db.Do("CREATE TABLE tx_digests (tx_digest bytea, tx_sequence_number bigint)")
	c.db.Do("INSERT INTO tx_global_order VALUES ($1, NULL)", digest)
	wantError(t, c.refusal("start_after="+base58.Encode(digest)), reader.CodeUnavailable, "not yet in a checkpoint")
}

func TestHugeAndEmptyCheckpoints(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	client := c.subscribe("from=oldest")
	c.commit(make([]sim.Checkpoint, 2000)...)
	c.commit(append(slices.Repeat(sim.Checkpoint{sim.Pay(alice, bob)}, 1200), sim.Trade(bob, 1000)))
	for client.State = driver.More; client.State == driver.More; {
		before := len(client.Entries)
		must(t, client.Read(100_000, math.MaxInt))
		if len(client.Entries)-before > 300 {
			t.Fatalf("one read brought %d messages", len(client.Entries)-before)
		}
	}
	c.wantFrom(client, nil, 0)
	if client.Reads > 40 {
		t.Errorf("it took %d reads", client.Reads)
	}
}

func (c *chain) twoEpochs() {
	c.commit(busy, nil, busy)
	must(c.t, c.EndEpoch(c.t.Context()))
	c.commit(nil, busy)
}

func TestPruningIsAnErrorAndNeverAGap(t *testing.T) {
	inEachLayout(t, func(t *testing.T, c *chain) {
		behind, level := c.subscribe("senders=0xb0b"), c.subscribe("")
		c.commit(busy, nil, busy)
		level.Drain()
		must(t, c.EndEpoch(t.Context()))
		c.commit(nil, busy)
		must(t, c.Prune(t.Context(), 1))

		for _, err := range []error{
			behind.TryDrain(), behind.Reconnect(), c.refusal("start_checkpoint=2"), c.refusal("start_after=" + base58.Encode(c.Chain[0].Digest)),
		} {
			if oldest := wantError(t, err, reader.CodeHistoryUnavailable, "checkpoint 3").Oldest; oldest != 3 {
				t.Errorf("oldest is %d", oldest)
			}
		}
		c.wantFrom(level.Resume(), nil, 0)
		c.wantFrom(c.subscribe("from=oldest"), nil, 3)
		if status, err := c.source.Status(t.Context()); err != nil || status.Oldest != 3 || status.Head != 4 {
			t.Errorf("the status is %+v, %v", status, err)
		}
	})
}

func TestTablesArePrunedInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		layout                sim.Layout
		table, lost, unharmed string
	}{
		{sim.Of2024, "events", "modules=0x3", ""},
		{sim.Of2024, "events", "types=event", ""},
		{sim.Of2024, "tx_senders", "types=transaction", ""},
		{sim.Of2025, "tx_senders", "senders=0xb0b", ""},
		{sim.Of2025, "tx_recipients", "recipients=0xb0b", "senders=" + bob},
		{sim.Of2026, "tx_recipients", "addresses=0xb0b", "senders=" + bob},
		{sim.Of2026, "tx_calls_mod", "functions=0x2::pay", "recipients=" + bob},
		{sim.Of2025, "tx_wrapped_or_deleted_objects", "objects=0xb00c", "senders=" + bob},
		{sim.Of2026, "tx_kinds", "kinds=programmable", "types=event"},
		{sim.Of2026, "checkpoints", "", "senders=" + bob},
	} {
		t.Run(tc.layout.Name+" "+tc.table, func(t *testing.T) {
			t.Parallel()
			c := newChain(t, pgtest.New(t), tc.layout)
			lost, unharmed := c.subscribe(tc.lost), c.subscribe(tc.unharmed)
			c.twoEpochs()
			must(t, c.Prune(t.Context(), 1, tc.table))
			if tc.lost != "" {
				wantError(t, lost.TryDrain(), reader.CodeHistoryUnavailable, "checkpoint 3")
			}
			if filters, _ := url.ParseQuery(tc.unharmed); tc.unharmed != "" {
				c.wantFrom(unharmed, filters, 0)
			}
		})
	}
}

func TestCursorOnAnotherDatabase(t *testing.T) {
	t.Parallel()
	original := newChain(t, pgtest.New(t), sim.Of2026)
	original.commit(busy, busy)
	client := original.subscribe("from=oldest").Drain()

	for _, change := range []func(*chain){func(c *chain) { c.Genesis = "testnet" }, func(c *chain) { c.Salt = "reset" }} {
		other := newChain(t, pgtest.New(t), sim.Of2026)
		change(other)
		other.commit(busy, busy, busy)
		client.Source = other.source
		wantError(t, client.Reconnect(), reader.CodeGenerationChanged, "another chain")
	}

	replica := newChain(t, pgtest.New(t), sim.Of2024)
	client.Source = replica.source
	for range 2 {
		if client.Resume().State != driver.Ahead {
			t.Errorf("at head %d the state is %v, want Ahead", replica.Head, client.State)
		}
		replica.commit(busy)
	}
	replica.commit(busy)
	replica.wantFrom(client, nil, 0)
}

func TestMessagesCarryTheRow(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	tail := readertest.Tail(c.source, false)
	start, err := tail.Start(t.Context())
	must(t, err)
	failed := sim.Stake(alice)
	failed.Effects = []byte{0, 1, 9}
	c.commit(sim.Checkpoint{failed})
	batch, err := tail.Read(t.Context(), start.End, 1<<20)
	must(t, err)

	var data struct {
		Sender, Kind, Status, Package, Module string
		Time                                  time.Time
		Transaction, Effects, Contents        []byte
		JSON                                  map[string]string
	}
	for _, event := range batch.Events {
		must(t, json.Unmarshal(event.Data, &data))
	}
	if data.Sender != alice || data.Kind != "programmable" || data.Status != "failure" || !data.Time.Equal(c.Chain[0].Time) ||
		!slices.Equal(data.Transaction, failed.BCS) || !slices.Equal(data.Effects, failed.Effects) ||
		data.Package != sim.Address("3") || data.Module != "iota_system" || !slices.Equal(data.Contents, failed.Events[0].BCS) ||
		data.JSON["amount"] != "1000000000" {
		t.Errorf("the data is %+v", data)
	}
	if value := batch.Events[1].Value.(*iotaindexer.Event); value.Transaction != batch.Events[0].Value || value.Transaction.CheckpointDigest != batch.Status.Generation {
		t.Errorf("the value is %+v", value)
	}
}

func TestUnreadableWatermarksAreNotIgnored(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.source = iotaindexer.New(c.db.As("SELECT ON checkpoints, chain_identifier, transactions, events, tx_senders").Pool, iotaindexer.Options{})
	wantError(t, c.refusal(""), reader.CodeUnavailable, "watermarks")
}

func TestWideRowsAfterNarrowOnesAreReadOnce(t *testing.T) {
	t.Parallel()
	const wide, width = 20, 500_000
	c := newChain(t, pgtest.New(t), sim.Of2026)
	large, eventful := sim.Pay(alice, bob), sim.Trade(alice, wide)
	large.BCS = make([]byte, width)
	for i := range eventful.Events {
		eventful.Events[i].BCS = make([]byte, width)
	}
	c.commit(slices.Repeat(sim.Checkpoint{sim.Pay(alice, bob)}, 600), slices.Repeat(sim.Checkpoint{large}, wide), sim.Checkpoint{eventful}, busy)
	for _, filters := range []url.Values{nil, {"senders": {alice}}} {
		pool, received := c.db.Counted()
		c.source = iotaindexer.New(pool, iotaindexer.Options{})
		c.wantFrom(c.subscribe("from=oldest&"+filters.Encode()), filters, 0)
		readertest.WantReadOnce(t, filters.Encode(), received.Load(), 2*wide*width)
	}
}
