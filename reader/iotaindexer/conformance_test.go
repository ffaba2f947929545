package iotaindexer_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	sim "github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
)

func TestConformance(t *testing.T) {
	readertest.Conform(t, readertest.Subject{
		Open: func(pool *pgxpool.Pool) reader.Source { return iotaindexer.New(pool, iotaindexer.Options{}) },
		SetUp: func(t *testing.T, db *pgtest.Database) readertest.Writer {
			c := newChain(t, db, sim.Of2026)
			c.Genesis = db.Config().ConnConfig.Database
			return readertest.Writer{
				Commit: func() int {
					must(t, c.EndEpoch(t.Context()))
					c.commit(busy)
					const transactions, events = 3, 4
					return transactions + events
				},
				Prune: func() { must(t, c.Prune(t.Context(), c.Epoch())) },
			}
		},
		Filters: [][2]string{
			{"senders=0xb0b", "senders=" + bob},
			{"addresses=0xb0b", "addresses=" + bob},
			{"objects=0x6", "objects=" + sim.Clock},
			{"modules=0xdee9&where.order.lots=1", `where.order.lots="1"&modules=0xDEE9`},
			{"types=event", "types=Events"},
			{"functions=0x3::iota_system&recipients=0xb0b", "recipients=0xB0B&functions=0x03::iota_system"},
			{"event_types=0xdee9::book::Placed", "event_types=" + sim.Dex + "::book::Placed"},
			{"modules=0xdee9::router,0x3", "modules=0x3&modules=0xDEE9::router"},
		},
	})
}
