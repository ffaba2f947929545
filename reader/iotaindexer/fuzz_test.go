package iotaindexer_test

import (
	"testing"

	sim "github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
)

func FuzzForgedCursor(f *testing.F) {
	db := pgtest.New(f)
	writer, err := sim.New(f.Context(), db.Pool, sim.Of2026)
	must(f, err)
	must(f, writer.Commit(f.Context(), busy, nil, busy, busy))
	readertest.FuzzCursors(f, iotaindexer.New(db.Pool, iotaindexer.Options{}),
		reader.Request{"from": {"oldest"}}, reader.Request{"from": {"oldest"}, "modules": {"0x3"}})
}

func FuzzRequest(f *testing.F) {
	readertest.FuzzRequests(f, iotaindexer.New(nil, iotaindexer.Options{}),
		"event_types=0x2::a::B<vector<u8>, 0x3::c::D<bool>>,0x1&senders=0xA&kinds=SYSTEM_TX&types=event",
		"functions=0x2::a::b&start_after=5rPwBdt6MqTmwNeCbBNTzdXStempK81mHpd3MuCfN4Mt")
}

func FuzzGrant(f *testing.F) {
	db := pgtest.New(f)
	writer, err := sim.New(f.Context(), db.Pool, sim.Of2026)
	must(f, err)
	must(f, writer.Commit(f.Context(), busy, sim.Checkpoint{sim.Trade(bob, 2), sim.Pay(bob, alice)}))
	readertest.FuzzGrants(f, iotaindexer.New(db.Pool, iotaindexer.Options{}),
		[2]string{"functions=0x3", "senders=" + bob},
		[2]string{"senders=" + alice, "addresses=" + bob},
		[2]string{"event_types=" + sim.Dex + "::book::Placed", "event_types=" + sim.Dex + "&types=event"},
		[2]string{"where.order.lots=1", "modules=" + sim.Dex + "&where.order.owner=" + alice})
}
