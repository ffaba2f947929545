package iotaindexer_test

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	sim "github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/sim/movesim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
)

func (c *chain) emit(eventType, contents string) {
	emitting := sim.Pay(alice)
	emitting.Events = []sim.Event{{Package: sim.Dex, Module: "book", Type: eventType, BCS: []byte(contents)}}
	c.commit(sim.Checkpoint{emitting})
}

func lastData(client *readertest.Client, path string) gjson.Result {
	messages := client.Drain().Messages
	return gjson.GetBytes(messages[len(messages)-1].Data, path)
}

func TestValueThatCannotBeDecodedArrivesWithItsReason(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.db.Do(`INSERT INTO packages VALUES (decode(lpad('bad', 64, '0'), 'hex'), 1, 'not bytecode')`)
	client, filtered := c.subscribe("types=event"), c.subscribe("event_types=0xbad,0xdee9,0x3&where.amount=1")
	cases := map[string]string{
		sim.Address("404") + "::m::T": "is missing", sim.Address("bad") + "::m::T": "malformed",
		sim.Dex + "::book::Unknown": "no type", sim.Address("3") + "::validator::StakingRequestEvent": "",
	}
	for eventType, mentions := range cases {
		c.emit(eventType, "short")
		if data := lastData(client, "@this"); data.Get("json").Exists() || data.Get("contents").Str != "c2hvcnQ=" ||
			data.Get("decode_error").Str == "" || !strings.Contains(data.Get("decode_error").Str, mentions) {
			t.Errorf("%s came as %s", eventType, data)
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(c.source.(prometheus.Collector))
	families, err := registry.Gather()
	must(t, err)
	if counted := families[0].GetMetric()[0].GetCounter().GetValue(); counted != float64(len(cases)) || len(filtered.Drain().Entries) > 0 {
		t.Errorf("%v were counted, and %v passed a filter", counted, filtered.Entries)
	}
}

func TestSystemPackageChangesInPlace(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	client, system := c.subscribe("types=event"), movesim.Package{ID: sim.Address("107a"), Modules: []movesim.Module{{Name: "m"}}}
	for _, name := range []string{"First", "Added"} {
		system.Modules[0].Types = append(system.Modules[0].Types, movesim.Type{Name: name, Fields: []string{"n: u8"}})
		must(t, c.Publish(t.Context(), system))
		c.emit(system.ID+"::m::"+name, "\x07")
		if value := lastData(client, "json").Raw; value != `{"n":7}` {
			t.Errorf("%s has the value %q", name, value)
		}
	}
}

func TestFailureToReadAPackageIsNoMismatch(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	role := c.db.As("SELECT ON ALL TABLES IN SCHEMA public")
	c.source = iotaindexer.New(role.Pool, iotaindexer.Options{})
	filtered, plain := c.subscribe("modules=0x3&where.staker_address=0xb0b"), c.subscribe("types=event")
	tail := readertest.Tail(c.source, false)
	start, err := tail.Start(t.Context())
	must(t, err)
	c.commit(sim.Checkpoint{sim.Stake(bob)})

	release := c.db.Hold("LOCK packages")
	if err := filtered.TryDrain(); !pgcode.Is(err, pgcode.LockNotAvailable) {
		t.Errorf("a read of locked packages got %v", err)
	}
	release()
	c.db.Do("REVOKE SELECT ON packages FROM " + role.Config().ConnConfig.User)
	if !wantError(t, filtered.TryDrain(), reader.CodeUnavailable, "packages").Retry {
		t.Error("a revoked grant would end the stream")
	}
	if data := lastData(plain, "@keys").Raw; data != `["package","module","type","sender","time","contents"]` {
		t.Errorf("without packages, an event has %s", data)
	}
	if filtered.CanFollow(start.End, readAll(t, tail, start.End)) {
		t.Error("the filter would go by a tail that has no values")
	}
	c.db.Do("GRANT SELECT ON packages TO " + role.Config().ConnConfig.User)
	if len(filtered.Drain().Entries) != 2 {
		t.Errorf("afterwards it holds %v", filtered.Entries)
	}
}

func TestWhereWaitsForAMissingPackage(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.db.Do("CREATE TABLE kept AS TABLE packages; DELETE FROM packages")
	filtered, other := c.subscribe("types=event&modules=0x3&where.staker_address=0xb0b"), c.subscribe("modules=0xdee9&where.amount=1")
	tail := readertest.Tail(c.source, false)
	start, err := tail.Start(t.Context())
	must(t, err)
	c.commit(sim.Checkpoint{sim.Pay(alice, bob), sim.Stake(bob)})

	if !wantError(t, filtered.TryDrain(), reader.CodeUnavailable, "is missing from the table packages").Retry {
		t.Error("the stream would end")
	}
	if filtered.CanFollow(start.End, readAll(t, tail, start.End)) {
		t.Error("the filter would go by a tail that has no values")
	}
	other.Drain()
	c.wantExamined("packages is empty")

	// A row that is damaged for a while is not remembered either.
	c.db.Do("INSERT INTO packages SELECT package_id, package_version, 'damaged' FROM kept")
	isReason := func(mentions string) func() bool {
		return func() bool {
			reason := lastData(c.subscribe("from=oldest"), "decode_error").Str
			return strings.Contains(reason, mentions) && (reason == "") == (mentions == "")
		}
	}
	pgtest.Eventually(t, "the damage shows", isReason("malformed"))
	c.db.Do("DELETE FROM packages; INSERT INTO packages TABLE kept")
	pgtest.Eventually(t, "the repair shows", isReason(""))
	if len(filtered.Drain().Entries) != 1 {
		t.Errorf("afterwards it holds %v", filtered.Entries)
	}
}
