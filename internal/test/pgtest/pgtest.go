// Package pgtest gives each test a database of its own in a real Postgres.
package pgtest

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
)

// Patience bounds every wait in a test. Only a failing test takes this long.
const Patience = time.Minute

var (
	shared *pgtemp.Server
	// sharedAdmin saves a connection for each database that is made there.
	sharedAdmin *pgxpool.Pool
	startShared = sync.OnceValue(func() error { return openShared(context.Background()) })
	names       atomic.Int64
)

// No database here lives long enough to need autovacuum, and making or dropping one scans all the buffers.
var sharedSettings = []string{"autovacuum=off", "shared_buffers=32MB", "wal_init_zero=off"}

func openShared(ctx context.Context) (err error) {
	if shared, err = pgtemp.StartCached(ctx, slices.Concat(sharedSettings, timescaleSettings())...); err != nil {
		return err
	}
	AtExit(func() { _ = shared.Close() })
	if sharedAdmin, err = pgxpool.New(ctx, shared.URL("postgres")); err != nil {
		return err
	}
	AtExit(sharedAdmin.Close)
	// The first connection to a database writes a cache of its catalog, which the template's copies then have.
	first, err := pgconn.Connect(ctx, shared.URL("template1"))
	if err != nil {
		return err
	}
	return first.Close(ctx)
}

// Main runs a package's tests, stops its Postgres, and fails if a goroutine survives.
// Tests with a database spend much of their time waiting, so it runs more at once than there are processors.
func Main(m *testing.M) { MainWith(m, 6) }

// MainWith is [Main] with that surplus given: few for tests that compute, and many for those that wait out timeouts.
func MainWith(m *testing.M, surplus int) {
	// The command line still has the last word.
	_ = flag.Set("test.parallel", fmt.Sprint(runtime.GOMAXPROCS(0)+surplus))
	// The guides and the demo have their users export settings, which the tests' servers would take.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PGFEED_") && !strings.HasPrefix(name, "PGFEED_TEST_") && name != "PGFEED_POSTGRES_BIN" {
			_ = os.Unsetenv(name)
		}
	}
	code := m.Run()
	for _, cleanup := range slices.Backward(exit.cleanups) {
		cleanup()
	}
	// A health check of pgx outlives its pool by half a second.
	lingering := goleak.IgnoreAnyFunction("github.com/jackc/pgx/v5/pgxpool.(*Pool).triggerHealthCheck.func1")
	if err := goleak.Find(lingering); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

var exit struct {
	sync.Mutex
	cleanups []func()
}

// AtExit has [Main] call a function after the last test. The last one added is called first.
func AtExit(cleanup func()) {
	exit.Lock()
	defer exit.Unlock()
	exit.cleanups = append(exit.cleanups, cleanup)
}

// Missing skips a test that lacks something from outside, but fails it in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("missing: %s", what)
	}
	t.Skipf("missing: %s", what)
}

// Slow skips a test under -short. Add its name to the line of .ci/run that runs such tests.
func Slow(t testing.TB, why string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("left out by -short: %s", why)
	}
}

// Shared returns the package's Postgres, and starts it on first use.
func Shared(t testing.TB) *pgtemp.Server {
	t.Helper()
	if err := startShared(); err != nil {
		Missing(t, err.Error())
	}
	return shared
}

// Own starts a Postgres for a test that stops it or changes its settings.
func Own(t testing.TB, settings ...string) *pgtemp.Server {
	t.Helper()
	Shared(t)
	server, err := pgtemp.StartCached(t.Context(), append(settings, timescaleSettings()...)...)
	Must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return server
}

// Database is an empty database, with a pool as the superuser.
type Database struct {
	*pgxpool.Pool
	URL string
	t   testing.TB
}

// New makes a database in the package's Postgres.
func New(t testing.TB) *Database {
	t.Helper()
	if CapturesWAL() {
		return Alone(t)
	}
	return newShared(t, "template1")
}

func newShared(t testing.TB, template string) *Database {
	t.Helper()
	server := Shared(t)
	name := create(t, sharedAdmin, template)
	// A thousand databases would otherwise be written out to the disk. One that has a slot cannot be dropped, and stays.
	t.Cleanup(func() { _, _ = sharedAdmin.Exec(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)") })
	return Open(t, server.URL(name))
}

// NewWith is [New] with options of CREATE DATABASE, such as an encoding.
func NewWith(t testing.TB, options string) *Database {
	t.Helper()
	server := Shared(t)
	if CapturesWAL() {
		server = Own(t, sharedSettings...)
	}
	return NewInWith(t, server, options)
}

// NewInWith is [NewWith] in the given Postgres.
func NewInWith(t testing.TB, server *pgtemp.Server, options string) *Database {
	t.Helper()
	admin := Open(t, server.URL("postgres"))
	defer admin.Close()
	return Open(t, server.URL(create(t, admin.Pool, "template0 "+options))+"&client_encoding=UTF8")
}

// NewIn makes a database in the given Postgres.
func NewIn(t testing.TB, server *pgtemp.Server) *Database {
	t.Helper()
	admin := Open(t, server.URL("postgres"))
	defer admin.Close()
	return Open(t, server.URL(create(t, admin.Pool, "template1")))
}

func create(t testing.TB, admin *pgxpool.Pool, template string) (name string) {
	t.Helper()
	conn, err := admin.Acquire(t.Context())
	Must(t, err)
	defer conn.Release()
	name = fmt.Sprintf("test_%d", names.Add(1))
	sql := "CREATE DATABASE " + name + " TEMPLATE " + template
	// Since version 15 the default passes every page through the WAL, which takes twice as long.
	if conn.Conn().PgConn().ParameterStatus("server_version") >= "15" {
		sql += " STRATEGY FILE_COPY"
	}
	_, err = conn.Exec(t.Context(), sql)
	Must(t, err)
	return name
}

// Open connects to a database until the test ends.
func Open(t testing.TB, databaseURL string) *Database {
	t.Helper()
	config, err := pgxpool.ParseConfig(databaseURL)
	Must(t, err)
	config.MaxConns = 8
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	Must(t, err)
	t.Cleanup(pool.Close)
	return &Database{Pool: pool, URL: databaseURL, t: t}
}

// HasICU is false for some builds of Postgres.
func (d *Database) HasICU() bool {
	return d.Count("SELECT count(*) FROM pg_collation WHERE collprovider = 'i'") > 0
}

// Do runs SQL that must succeed.
func (d *Database) Do(sql string, args ...any) {
	d.t.Helper()
	_, err := d.Exec(d.t.Context(), sql, args...)
	Must(d.t, err)
}

// Count runs a query for one number.
func (d *Database) Count(sql string, args ...any) (count int64) {
	d.t.Helper()
	Must(d.t, d.QueryRow(d.t.Context(), sql, args...).Scan(&count))
	return count
}

// As connects as a new role that has only the given grants, as in "SELECT ON sync".
func (d *Database) As(grants ...string) *Database {
	d.t.Helper()
	role := fmt.Sprintf("role_%d", names.Add(1))
	d.Do("CREATE ROLE " + role + " LOGIN PASSWORD 'not-for-logs'")
	for _, grant := range grants {
		d.Do("GRANT " + grant + " TO " + role)
	}
	address, err := url.Parse(d.URL)
	Must(d.t, err)
	address.User = url.UserPassword(role, "not-for-logs")
	return Open(d.t, address.String())
}

// Must stops the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	// The pauses grow, so that a long wait leaves the processor to what it waits for.
	for began := time.Now(); !holds(); time.Sleep(min(5*time.Millisecond+time.Since(began)/8, 200*time.Millisecond)) {
		if time.Since(began) > Patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Context ends with the test, or when patience does.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Run runs a service until the test ends or stop is called, and expects it to return nil.
func Run(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		// A fatal failure of the test ends this goroutine without a result.
		defer close(done)
		done <- run(ctx)
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("the service failed: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// Logger writes to the test's log.
func Logger(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }
