package indexer_test

import (
	"crypto/md5"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

func TestDigitsInTextAreSortedAsNumbers(t *testing.T) {
	t.Parallel()
	for _, want := range []string{"8 9 10 11 100", "0x9 0xa 0x10 0x1f", "1_77_9 1_77_10", "0xab-2 0xab-10 0xac-1", "007 7 a10 a9"} {
		db := pgtest.New(t)
		db.Do("CREATE TABLE logs AS SELECT id, 1 AS block, id::varchar(78) AS index FROM unnest($1::text[]) id ORDER BY md5(id)", strings.Fields(want))
		if got := strings.Join(idsOf(readertest.Subscribe(t, open(t, db.Pool, logsFile, indexer.Options{HistoryRows: 2}), "from=oldest").Drain()), " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBlockAndOrderMayBeExpressions(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(`CREATE TABLE logs (id text, block_range int4range); INSERT INTO logs VALUES ('1-10-0', '[1,)'), ('1-9-5', '[1,)'), ('0-2-0', '[0,)'), ('2-0-0', '[2,)')`)
	withOrder := func(order string) reader.Source {
		return open(t, db.Pool, strings.Replace(logsFile, "block: block, order: index", "block: lower(block_range), order: "+order, 1), indexer.Options{})
	}
	examine := func(source reader.Source, mentions string) {
		t.Helper()
		if findings := fmt.Sprint(source.(driver.Examiner).Examine(t.Context())); !strings.Contains(findings, mentions) {
			t.Errorf("%s does not mention %q", findings, mentions)
		}
	}
	examine(withOrder("id"), "sort wrongly as text in block 1")
	examine(withOrder("id"), `ON "public"."logs" ((lower(block_range)), "id")`)
	db.Do("CREATE INDEX ON logs (lower(block_range))")
	source := withOrder(`["split_part(id, '-', 2)::int", id]`)
	examine(source, "has an index on lower(block_range)")
	if got := fmt.Sprint(idsOf(readertest.Subscribe(t, source, "from=oldest").Drain())); got != "[0-2-0 1-9-5 1-10-0]" {
		t.Errorf("got %s", got)
	}
}

// readBack returns the ids of a stream's final rows, which it reads newest first and a few at a time.
func readBack(t *testing.T, source reader.Source, query string, limit int) (ids []string) {
	t.Helper()
	request, _ := url.ParseQuery("irreversible=true&" + query)
	opened, err := readertest.OpenReader(source, reader.Request(request))
	must(t, err)
	for past := (driver.Past{Rest: reader.EndOf(math.MaxInt64)}); past.Rest.Block >= past.Oldest; {
		past, err = opened.(driver.Reverser).ReadBack(t.Context(), past.Rest, limit, 1<<20)
		must(t, err)
		for _, event := range past.Events {
			ids = append(ids, gjson.GetBytes(event.Data, "id").Str)
		}
	}
	slices.Reverse(ids)
	return ids
}

func TestAddressMatchesWhateverItsCase(t *testing.T) {
	t.Parallel()
	for _, column := range []string{"text", "char(42)", `varchar COLLATE "C"`, `text COLLATE "en-x-icu"`, `text COLLATE "da-x-icu"`} {
		for _, index := range []string{"block", "payee", "payee, block", "lower(payee)"} {
			t.Run(column+" by "+index, func(t *testing.T) {
				t.Parallel()
				db := pgtest.New(t)
				if strings.Contains(column, "icu") && !db.HasICU() {
					t.Skip("this Postgres lacks ICU")
				}
				checkAddresses(t, db, column, index)
			})
		}
	}
	for _, locale := range []string{"en", "da"} {
		t.Run("in a database of the locale "+locale, func(t *testing.T) {
			t.Parallel()
			admin := pgtest.New(t)
			if admin.Count("SELECT current_setting('server_version_num')::int") < 150000 {
				t.Skip("a database has an ICU locale only from PostgreSQL 15")
			}
			admin.Do("CREATE DATABASE of_" + locale + " LOCALE_PROVIDER icu ICU_LOCALE " + locale + " TEMPLATE template0")
			checkAddresses(t, pgtest.Open(t, pgtest.Shared(t).URL("of_"+locale)), "text", "payee, block")
		})
	}
}

func checkAddresses(t *testing.T, db *pgtest.Database, column, index string) {
	random := rand.New(rand.NewPCG(1, 1))
	mixed := func(address string) string {
		return strings.Map(func(char rune) rune { return []rune{char, unicode.ToUpper(char)}[random.IntN(2)] }, address)
	}
	addresses := []string{"0xaadd5aeb6053f3e94c9b9a09f33669435e7ef1be", "0xaadd5aeb6053f3e94c9b9a09f33669435e7ef1bf", "0x1111111111111111111111111111111111111111", "0xaa"}
	payees, want := []string{"Alice", "alice"}, map[string][]string{"Alice": {"1"}}
	for len(payees) < 200 {
		address := addresses[random.IntN(len(addresses))]
		payees = append(payees, []string{address, mixed(address)}[random.IntN(2)])
		want[address] = append(want[address], fmt.Sprint(len(payees)))
	}
	db.Do("CREATE TABLE progress AS SELECT 9000 AS height; CREATE TABLE logs (id text, block int, index int, payee " + column + "); CREATE INDEX ON logs (" + index + ")")
	db.Do("INSERT INTO logs SELECT n, n / 2 * 50, n, payee FROM unnest($1::text[]) WITH ORDINALITY given (payee, n)", payees)
	source := open(t, db.Pool, homeMade("height"), indexer.Options{HistoryRows: 30})
	all := readertest.Subscribe(t, source, "from=oldest")
	var events []*driver.Event
	for tail := readertest.Tail(source, true); len(events) < len(payees); {
		batch, err := tail.Read(t.Context(), all.At, 1<<20)
		must(t, err)
		events, all.At = append(events, batch.Events...), batch.End
	}
	for payee, ids := range want {
		if payee != "Alice" {
			payee = mixed(payee)
		}
		holder := readertest.Subscribe(t, source, "from=oldest&where.payee=nobody,"+payee).Drain()
		if back := readBack(t, source, "where.payee=nobody,"+payee, 7); !slices.Equal(idsOf(holder), ids) || !slices.Equal(back, ids) {
			t.Errorf("%s has the rows %v, and backwards %v; want %v", payee, idsOf(holder), back, ids)
		}
		must(t, holder.Pick(events).Differs(holder.Entries))
	}
}

func TestRareAddressIsFoundByItsIndex(t *testing.T) {
	t.Parallel()
	db := pgtest.Metered(t)
	db.Do(`CREATE TABLE progress AS SELECT 100000 AS height;
		CREATE TABLE logs AS SELECT n::text AS id, n AS block, 0 AS index, '0x' || md5((n % 20000)::text) AS payee FROM generate_series(1, 100000) n;
		CREATE INDEX ON logs (block); CREATE INDEX ON logs (payee, block); ANALYZE logs`)
	source := open(t, db.Pool, homeMade("height"), indexer.Options{})
	query := "where.payee=0x" + strings.ToUpper(fmt.Sprintf("%x", md5.Sum([]byte("7"))))
	readBack(t, source, query, 100)
	pages := int64(math.MaxInt64)
	// One of them may also count the rows.
	for range 2 {
		pages = min(pages, db.PagesRead(func() {
			if ids := readBack(t, source, query, 100); len(ids) != 5 {
				t.Errorf("got %v", ids)
			}
		}))
	}
	if whole := db.Count("SELECT relpages FROM pg_class WHERE relname = 'logs'"); pages > whole/5 {
		t.Errorf("it read %d pages of %d", pages, whole)
	}
}

func TestRowsComeNewestFirstAsTheyDoOldestFirst(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		c := newChain(t, sim.Subsquid)
		for range 40 {
			must(t, c.Commit(t.Context(), sim.RandomBlock(random, 5)))
		}
		must(t, c.Prune(t.Context(), 1004))
		c.db.Do("INSERT INTO transfers VALUES ('not yet deleted', 1003, 0, 0, 'bob')")
		source := open(t, c.db.Pool, c.Style.File(), indexer.Options{HistoryRows: 9, HistoryBlocks: 5})
		for _, query := range []string{"", "tables=approvals", "where.sender=bob", "where.sender=nobody", "confirmations=20"} {
			want := idsOf(c.subscribe("from=oldest&irreversible=true&" + query).Drain())
			for _, limit := range []int{1, 3, 100} {
				if got := readBack(t, source, query, limit); !slices.Equal(got, want) {
					t.Errorf("%q by %d gave %v, want %v", query, limit, got, want)
				}
			}
		}
	})
}

func TestFilterOutlastsAFailureToLoadTheCatalog(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write("xx")
	opened, err := readertest.OpenReader(c.source, reader.Request{"where.sender": {"bob"}, "from": {"oldest"}})
	must(t, err)
	start, err := opened.Start(t.Context())
	must(t, err)
	c.db.Do("DROP TABLE approvals")
	for range 2 {
		_, err = opened.Read(t.Context(), start.End, 1<<20)
		wantError(t, err, reader.CodeUnavailable, "approvals")
	}
	if opened.Matcher().Index == nil {
		t.Error("the filter has no index")
	}
}

func TestStoredCursorWithinABlockOfDigitsMissesNoRow(t *testing.T) {
	t.Parallel()
	// Format 2 gave these after 10 and 11, and after 8 and 9 too.
	const halfway, atLast = "AXjo1iBGLyt8TQIEAAAADJjWz4q-HWgAAAAAAAAAAAEAAZfcOQTw4J_k2mgCP3m2ew", "AXjo1iBGLyt8TQIIAAAADJjWz4q-HWgAAAAAAAAAAAEAAZfcOQTw4J_k2mgCUhN9Ug"
	db := pgtest.New(t)
	db.Do("CREATE TABLE logs AS SELECT n::text AS id, 1 AS block, n::text AS index FROM generate_series(8, 11) n")
	source := open(t, db.Pool, logsFile, indexer.Options{})
	_, err := readertest.Open(t, source, "cursor="+halfway)
	wantChangeFrom(t, err, "sorted wrongly", 1, false)
	if rest := readertest.Subscribe(t, source, "cursor="+atLast).Drain().Entries; len(rest) > 0 {
		t.Errorf("it got %v again", rest)
	}
}
