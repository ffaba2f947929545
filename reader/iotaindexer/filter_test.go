package iotaindexer_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	sim "github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
)

func randomFilters(random *rand.Rand) url.Values {
	book, filters := sim.Dex+"::book", url.Values{}
	for _, choice := range []struct {
		name   string
		values []string
	}{
		{"types", []string{"transaction", "event"}},
		{"senders", append([]string{sim.Address("0")}, sim.Users...)},
		{"recipients", sim.Users},
		{"addresses", append([]string{sim.Address("10")}, sim.Users...)},
		{"objects", []string{sim.Book, sim.Clock, sim.Order, sim.Address("404")}},
		{"kinds", []string{"system", "programmable", "consensus_commit_prologue_v1"}},
		{"functions", []string{sim.Address("3"), book, book + "::place", sim.Address("2") + "::pay::split"}},
		{"modules", []string{sim.Address("3"), book, sim.Dex + "::router"}},
		{"event_types", []string{sim.Address("3"), book, book + "::Placed", book + "::Filled<" + sim.Address("2") + "::iota::IOTA,vector<u8>>"}},
	} {
		for range max(0, random.IntN(7)-4) {
			filters.Add(choice.name, choice.values[random.IntN(len(choice.values))])
		}
	}
	if (filters.Has("modules") || filters.Has("event_types")) && random.IntN(2) == 0 {
		filters[[]string{"where.order.owner", "where.staker_address"}[random.IntN(2)]] = sim.Users[random.IntN(len(sim.Users)):]
	}
	return filters
}

// Nothing here runs concurrently, so a seed repeats a failure exactly.
func TestFiltersAgreeWithTheModelLiveAndInHistory(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 3, func(t *testing.T, random *rand.Rand) {
		layout := sim.Layouts[random.IntN(len(sim.Layouts))]
		c := newChain(t, pgtest.New(t), layout)
		tail := readertest.Tail(c.source, false)
		start, err := tail.Start(t.Context())
		must(t, err)
		var (
			filters []url.Values
			clients []*readertest.Client
		)
		for i := range 24 {
			filters = append(filters, randomFilters(random))
			clients = append(clients, c.subscribe(filters[i].Encode()))
		}

		airdrop := sim.Trade(alice, 4)
		for i := range 100 {
			airdrop.Recipients = append(airdrop.Recipients, sim.Address(fmt.Sprint(i+10)))
		}
		c.commit(sim.Checkpoint{airdrop})
		for range 20 {
			must(t, c.CommitSlowly(t.Context(), func() {
				must(t, clients[random.IntN(len(clients))].Read(1+random.IntN(8000), random.IntN(4)))
			}, sim.RandomCheckpoint(random, 5), sim.RandomCheckpoint(random, 1)))
			if random.IntN(6) == 0 {
				must(t, c.EndEpoch(t.Context()))
			}
		}

		all := readAll(t, tail, start.End)
		for i, client := range clients {
			want, live := sim.Select(c.Chain, filters[i], 0), client.Pick(all)
			ways := map[string]error{"history": client.Drain().Differs(want)}
			ways["backwards"] = readertest.PageBack(t, c.source, filters[i].Encode()).Drain(1+random.IntN(12), 1+random.IntN(20_000)).Differs(want)
			if layout.IndexedByNumber || !filters[i].Has("objects") {
				ways["live"] = live.Differs(want)
			}
			for way, err := range ways {
				if err != nil {
					t.Errorf("%s, %s: %v", filters[i], way, err)
				}
			}
		}
	})
}

func TestFiltersAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.commit(busy)
	for typed, clean := range map[string]url.Values{
		"senders=0XA11CE, ":                      {"senders": {alice}},
		"kinds=PROGRAMMABLE_TX&types=Events":     {"types": {"event"}},
		"modules=0x3&where.staker_address=0xB0B": {"modules": {sim.Address("3")}},
		"functions=0x03 :: iota_system":          {"functions": {sim.Address("3") + "::iota_system"}},
		"event_types=0xdee9::book::Placed< 0x2::iota::IOTA, vector <u8> >, 0x9": {
			"event_types": {sim.Dex + "::book::Placed<" + sim.Address("2") + "::iota::IOTA,vector<u8>>"},
		},
	} {
		client := c.subscribe("from=oldest&" + typed)
		c.wantFrom(client, clean, 0)
		if len(client.Entries) == 0 {
			t.Errorf("%s matches nothing", typed)
		}
	}
	for _, bad := range []string{
		"senders=a11ce", "senders=0x", "recipients=0x" + strings.Repeat("1", 65), "kinds=fast", "types=block",
		"modules=0x2::coin::split", "functions=0x2::", "event_types=0x2::a::B<u8", "event_types=0x2::a::B<>", "event_types=vector<u8>",
		"event_types=0x2::a::B<u8>x", "event_types=0x2::a::B<" + strings.Repeat("vector<", 9999),
		"start_after=0OIl", "start_after=abc", "start_checkpoint=-1", "start_checkpoint=1&from=oldest", "accounts=alice",
		"objects=book", "addresses=bob", "where.amount=1", "where.a..b=1&modules=0x3",
	} {
		field, _, _ := strings.Cut(bad, "=")
		wantError(t, c.refusal(bad), reader.CodeBadRequest, field)
	}
}

func TestRareMatchesAreFoundWithoutAScan(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.Metered(t), sim.Of2026)
	c.commit(sim.Checkpoint{sim.Trade(bob, 1)})
	const common = 100_000
	must(t, c.Fill(t.Context(), common, sim.Stake(alice)))
	c.commit(sim.Checkpoint{sim.Trade(bob, 1)})
	c.db.Do("ANALYZE")

	for _, query := range []string{
		"senders=0xb0b", "recipients=0xb0b", "addresses=0xb0b", "functions=0xdee9::book", "modules=0xdee9", "event_types=0xdee9::book::Placed",
		"senders=0xa11ce,0xb0b&kinds=programmable&event_types=0xdee9",
	} {
		client := c.subscribe("from=oldest&" + query)
		if pages := c.db.PagesRead(func() { client.Drain() }); len(client.Entries) != 4 || pages > common/60 {
			t.Errorf("%s found %d messages in %d pages", query, len(client.Entries), pages)
		}
	}
}
