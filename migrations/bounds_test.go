package migrations_test

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
)

// freezer stops a client as SIGSTOP would. Once it has sent a certain statement,
// it sends nothing from the next COMMIT on, on any connection.
type freezer struct {
	statement      []byte
	frozen, thawed chan struct{}
}

type freezingConn struct {
	net.Conn
	*freezer
	armed bool
}

func (c *freezingConn) Write(data []byte) (int, error) {
	if c.armed && bytes.Contains(data, []byte("commit\x00")) {
		c.armed = false
		close(c.frozen)
	}
	select {
	case <-c.frozen:
		<-c.thawed
	default:
		c.armed = c.armed || bytes.Contains(data, c.statement)
	}
	return c.Conn.Write(data)
}

func (f *freezer) pool(t *testing.T, db *pgtest.Database) *pgxpool.Pool {
	config := db.Config()
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &freezingConn{Conn: conn, freezer: f}, err
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func TestFrozenMigrationLosesItsLocks(t *testing.T) {
	t.Parallel()
	const addQueue = `INSERT INTO pgfeed.queues (feed_name, source, name, exclusive, idle_ttl, ack_timeout, max_attempts, max_depth, cursor, position)
		VALUES ('wax', 'table', 'work', false, '0', '0', 0, 0, '', 0)`
	dropQueues := func(ctx context.Context, pool *pgxpool.Pool, source migrations.Set) error {
		return schema.DropQueues(ctx, pool, string(source))
	}
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, tc := range map[string]struct {
		run   func(context.Context, *pgxpool.Pool, migrations.Set) error
		set   migrations.Set
		after string
		// victim is a statement that the frozen transaction holds up.
		victim string
	}{
		"chain's writer":  {migrations.Down, migrations.Memento, "pgfeed.memento_notify", "UPDATE sync SET block_num = block_num"},
		"table's writer":  {migrations.Down, migrations.Table, "pgfeed.table_notify", "INSERT INTO docs VALUES (1)"},
		"queue's row":     {dropQueues, migrations.Table, "FOR UPDATE", "UPDATE pgfeed.queues SET added = added + 1"},
		"queues' tables":  {migrations.Down, migrations.Queues, "pgfeed.queue_removals", "SELECT FROM pgfeed.queue_items"},
		"other migration": {migrations.Up, migrations.IOTA, "FUNCTION pgfeed.iota_notify", "SELECT pg_advisory_xact_lock(x'7067666565640001'::bigint)"},
	} {
		// The cases mostly wait, so they all run at once however few processors there are.
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				db, _ := newMemento(t)
				for _, set := range []migrations.Set{migrations.Memento, migrations.Table, migrations.Queues} {
					must(t, migrations.Up(t.Context(), db.Pool, set))
				}
				db.Do("CREATE TABLE checkpoints (n int PRIMARY KEY); CREATE TABLE docs (id int PRIMARY KEY); SELECT pgfeed.track('docs', NULL);" + addQueue)

				f := &freezer{statement: []byte(tc.after), frozen: make(chan struct{}), thawed: make(chan struct{})}
				pool, thaw := f.pool(t, db), sync.OnceFunc(func() { close(f.thawed) })
				defer thaw()
				ended := make(chan error, 1)
				go func() { ended <- tc.run(t.Context(), pool, tc.set) }()
				select {
				case <-f.frozen:
				case err := <-ended:
					t.Fatalf("it ended with %v before it could be frozen", err)
				}

				soon, cancel := context.WithTimeout(t.Context(), 15*time.Second)
				defer cancel()
				_, err := db.Exec(soon, tc.victim)
				must(t, err)
				// Another operator can finish the job while the first command is still frozen.
				must(t, tc.run(soon, db.Pool, tc.set))
				thaw()
				if <-ended == nil {
					t.Error("the thawed command reported success for what was rolled back")
				}
			})
		})
	}
}

func TestWaitingMigrationKeepsTryingAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	db, _ := newMemento(t)
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Queues))
	open, err := db.Begin(t.Context())
	must(t, err)
	defer open.Rollback(t.Context())
	_, err = open.Exec(t.Context(), "LOCK pgfeed.queues IN ACCESS SHARE MODE")
	must(t, err)

	var migration errgroup.Group
	began := time.Now()
	migration.Go(func() error { return migrations.Down(t.Context(), db.Pool, migrations.Queues) })
	pgtest.Eventually(t, "it still tries after longer than a frozen one could hold a lock", func() bool {
		isTrying := db.Count(`SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND query LIKE 'DROP VIEW%' AND query_start > $1::timestamptz + '3.5s'`, began) > 0
		// Each attempt locks this table before it waits for the other.
		_, err := db.Exec(pgtest.Context(t), "SELECT FROM pgfeed.queue_items")
		must(t, err)
		return isTrying
	})
	must(t, open.Commit(t.Context()))
	must(t, migration.Wait())
}

func TestUpNeedsNoStandardStringsInTheCallersPool(t *testing.T) {
	t.Parallel()
	db := pgtest.Open(t, pgtest.New(t).URL+"&standard_conforming_strings=off")
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Table))
	if installed, err := schema.Of(migrations.Table).Check(t.Context(), db.Pool); !installed || err != nil {
		t.Errorf("it is not installed: %v", err)
	}
}
