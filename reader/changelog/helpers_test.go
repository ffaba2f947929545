package changelog_test

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	must      = pgtest.Must
	wantError = readertest.WantError
)

const docs = "CREATE TABLE docs (id int PRIMARY KEY, body text);"

const partitionedDocs = `
	CREATE TABLE docs (id int PRIMARY KEY, body text) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF docs FOR VALUES FROM (0) TO (100);
	CREATE TABLE high (body text, id int NOT NULL);
	ALTER TABLE docs ATTACH PARTITION high FOR VALUES FROM (100) TO (200);`

// store is a migrated database and its source.
type store struct {
	*pgtest.Database
	t      *testing.T
	source reader.Source
	// stopStream is nil unless the source has read the slot.
	stopStream func()
}

// newStore runs the SQL, and tracks the tables.
func newStore(t *testing.T, sql string, tables ...string) *store {
	return newStoreIn(t, migrated.New(t), sql, tables...)
}

var migrated = pgtest.Template{Prepare: func(t testing.TB, db *pgtest.Database) {
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Table))
}}

func newStoreIn(t *testing.T, db *pgtest.Database, sql string, tables ...string) *store {
	t.Helper()
	s := &store{Database: db, t: t, source: changelog.New(db.Pool, changelog.Options{})}
	s.Do(sql)
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Table))
	if pgtest.CapturesWAL() {
		s.useWAL()
	}
	for _, table := range tables {
		s.track(table)
	}
	return s
}

// useWAL switches the capture, and has the source read the slot.
func (s *store) useWAL() *store {
	s.t.Helper()
	must(s.t, changelog.CaptureFromWAL(pgtest.Context(s.t), s.Pool, changelog.CaptureOptions{}))
	s.stream()
	return s
}

// stream gives the store a new source, which reads the slot unless another does.
func (s *store) stream() {
	source := changelog.New(s.Pool, changelog.Options{Logger: pgtest.Logger(s.t)})
	s.source, s.stopStream = source, pgtest.Run(s.t, func(ctx context.Context) error {
		source.(driver.Streamer).Stream(ctx, func() {})
		return nil
	})
}

func (s *store) track(table string, columns ...string) {
	s.t.Helper()
	_, err := changelog.Track(pgtest.Context(s.t), s.Pool, table, columns)
	must(s.t, err)
}

func (s *store) sequence() {
	s.t.Helper()
	for more := true; more; {
		var err error
		more, err = s.source.(driver.Sequencer).Sequence(pgtest.Context(s.t))
		must(s.t, err)
	}
	if s.stopStream != nil {
		_, err := s.source.(driver.Settler).SettledHead(pgtest.Context(s.t))
		must(s.t, err)
	}
}

// write runs SQL and numbers its changes.
func (s *store) write(sql string) {
	s.t.Helper()
	s.Do(sql)
	s.sequence()
}

func (s *store) subscribe(query string) *readertest.Client {
	s.t.Helper()
	return readertest.Subscribe(s.t, s.source, query)
}

func (s *store) refusal(query string) error {
	_, err := readertest.Open(s.t, s.source, query)
	return err
}

func (s *store) wantDocs(client *readertest.Client) {
	s.t.Helper()
	must(s.t, client.Drain().Rows.Differs(s.Rows("public.docs", "id")))
}

// wantChanges checks the op and the id of each change, as in "insert 1".
func wantChanges(t *testing.T, client *readertest.Client, want ...string) {
	t.Helper()
	var got []string
	for _, entry := range client.Drain().Entries {
		words := strings.Fields(entry.ID)
		got = append(got, words[0]+" "+strings.Split(words[2], `"`)[3])
	}
	if !slices.Equal(got, want) {
		t.Errorf("the changes are %q, want %q", got, want)
	}
}

// transcript spells all that a client has had, as in "insert 1, commit 1, reset public.docs".
func transcript(client *readertest.Client) string {
	var words []string
	for _, m := range client.Messages {
		switch m.Type {
		case "change":
			words = append(words, m.Op+" "+strings.Join(slices.Sorted(maps.Values(m.Key)), " "))
		case "commit":
			words = append(words, fmt.Sprint("commit ", m.Tx))
		case "schema":
			words = append(words, fmt.Sprint("schema ", m.Columns))
		default:
			words = append(words, m.Type+" "+m.Table)
		}
	}
	return strings.Join(words, ", ")
}

func wantTranscript(t *testing.T, client *readertest.Client, want string) {
	t.Helper()
	if got := transcript(client.Drain()); got != want {
		t.Errorf("the messages are\n%s, want\n%s", got, want)
	}
}

// drainOneByOne reconnects after every message, so that each cursor is tried.
func drainOneByOne(t *testing.T, client *readertest.Client) *readertest.Client {
	t.Helper()
	for more := true; more; more = client.State == driver.More {
		must(t, client.Read(1<<20, 1))
		must(t, client.Reconnect())
	}
	return client
}

func (s *store) tables() []changelog.Table {
	s.t.Helper()
	known, err := changelog.Tables(s.t.Context(), s.Pool)
	must(s.t, err)
	return known
}

// restored returns a store on what a dump of this one gives.
func (s *store) restored(dumpFlags ...string) *store {
	s.t.Helper()
	// A dump has no slot, so from the WAL it is a loss.
	pgtest.OnlyWithTriggers(s.t)
	return s.restoredIn(pgtest.New(s.t), dumpFlags...)
}

func (s *store) restoredIn(db *pgtest.Database, dumpFlags ...string) *store {
	s.t.Helper()
	dump := filepath.Join(s.t.TempDir(), "dump")
	for _, command := range [][]string{append([]string{"pg_dump", "-Fc", "-f", dump, s.URL}, dumpFlags...), {"pg_restore", "--exit-on-error", "-d", db.URL, dump}} {
		if output, err := exec.CommandContext(s.t.Context(), pgtest.Program(s.t, command[0]), command[1:]...).CombinedOutput(); err != nil {
			s.t.Fatalf("%v: %s", err, output)
		}
	}
	return &store{Database: db, t: s.t, source: changelog.New(db.Pool, changelog.Options{})}
}

// maintain runs the source's upkeep until the test ends.
func (s *store) maintain(options changelog.Options) (stop func()) {
	s.source = changelog.New(s.Pool, options)
	source := s.source
	return pgtest.Run(s.t, func(ctx context.Context) error {
		source.(driver.Maintainer).Maintain(ctx)
		return nil
	})
}

// asServer returns a source whose role has the grants of the manual.
func (s *store) asServer() reader.Source {
	return changelog.New(s.As("USAGE ON SCHEMA pgfeed", "SELECT ON pgfeed.changes, pgfeed.log_state, pgfeed.tracked",
		"EXECUTE ON FUNCTION pgfeed.sequence_changes, pgfeed.prune_changes, pgfeed.snapshot").Pool, changelog.Options{})
}

func isLogged(table changelog.Table) bool { return table.Problem == "" && table.Warning == "" }
