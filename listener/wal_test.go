package listener_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader/memento"
)

func newWALRig(t *testing.T, settings ...string) *rig {
	r := newRigIn(t, pgtest.NewIn(t, pgtest.Own(t, settings...)), listener.WAL)
	must(t, migrations.UpWith(t.Context(), r.db.Pool, migrations.Memento, migrations.Options{WAL: true}))
	return r
}

func (r *rig) awaitCount(what string, want int64, from string) {
	r.t.Helper()
	pgtest.Eventually(r.t, what, func() bool { return r.db.Count("SELECT count(*) FROM "+from) == want })
}

func TestSlotAdvancesWithOtherTablesAndIsNotLeftBehind(t *testing.T) {
	t.Parallel()
	r := newWALRig(t)
	stop := pgtest.Run(t, r.Run)
	r.awaitMode(listener.WAL)
	r.commitIsSeen()

	r.db.Do("CREATE TABLE other AS SELECT generate_series(1, 50000)")
	var written string
	must(t, r.db.QueryRow(t.Context(), "SELECT pg_current_wal_lsn()::text").Scan(&written))
	r.awaitCount("the slot has moved on", 1, "pg_replication_slots WHERE temporary AND confirmed_flush_lsn >= '"+written+"'")

	r.db.Do("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots")
	r.commitIsSeen()
	r.awaitMode(listener.WAL)
	r.commitIsSeen()
	stop()
	r.awaitCount("the slot is gone", 0, "pg_replication_slots")
}

func TestCommitIsReadWhenItBecomesVisible(t *testing.T) {
	t.Parallel()
	r := newWALRig(t, "synchronous_standby_names=absent", "synchronous_commit=local")
	r.start()
	r.awaitMode(listener.WAL)

	// The commit is in the WAL, and nobody sees it while it waits for the standby.
	committed := make(chan error, 1)
	go func() {
		_, err := r.db.Exec(t.Context(), "SET LOCAL synchronous_commit = on; UPDATE sync SET block_num = 77")
		committed <- err
	}()
	r.awaitCount("the commit waits", 1, "pg_stat_activity WHERE wait_event = 'SyncRep'")
	r.awaitCount("the listener has it", 1, "pg_replication_slots WHERE confirmed_flush_lsn >= pg_current_wal_flush_lsn()")
	r.db.Do("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	must(t, <-committed)
	pgtest.Eventually(t, "the commit is seen", func() bool { return r.seen.Load() == 77 })
}

func TestOpenTransactionDelaysTheSlotAndNotTheStart(t *testing.T) {
	t.Parallel()
	r := newWALRig(t)
	open, err := r.db.Begin(t.Context())
	must(t, err)
	defer open.Rollback(t.Context())
	_, err = open.Exec(t.Context(), "SELECT pg_current_xact_id()")
	must(t, err)

	stop := pgtest.Run(t, r.Run)
	<-r.Decided()
	if r.Mode() != listener.Poll {
		t.Errorf("without a slot the mode is %s", r.Mode())
	}
	r.awaitCount("the slot is being made", 1, "pg_replication_slots")
	stop()
	r.awaitCount("the slot is gone", 0, "pg_replication_slots")
}

func TestListenerLeavesBeforeItCountsAsAStandby(t *testing.T) {
	t.Parallel()
	r := newWALRig(t, "synchronous_commit=local")
	r.start()
	r.awaitMode(listener.WAL)
	r.db.Do("ALTER SYSTEM SET synchronous_standby_names = '*'")
	r.db.Do("SELECT pg_reload_conf()")
	r.awaitMode(listener.Poll)
	r.awaitCount("the slot is gone", 0, "pg_stat_replication")
}

func TestWALThatCannotWorkNamesTheStatementThatMendsIt(t *testing.T) {
	t.Parallel()
	for remedy, settings := range map[string][]string{
		"SET wal_level = logical":       {"wal_level=replica"},
		"SET synchronous_standby_names": {"synchronous_standby_names=ANY 1 (b, *)", "synchronous_commit=local"},
		"ALTER ROLE":                    nil,
		"--wake wal`":                   nil,
	} {
		r := newWALRig(t, settings...)
		if remedy == "--wake wal`" {
			r.db.Do("DROP PUBLICATION pgfeed")
		}
		pool := r.db.As().Pool
		err := listener.New(pool, memento.New(pool, memento.Options{}).(driver.Source), listener.Options{Mode: listener.WAL}).Run(pgtest.Context(t))
		if err == nil || !strings.Contains(err.Error(), remedy) {
			t.Errorf("got %v, want %s", err, remedy)
		}
	}
}
