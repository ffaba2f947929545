package listener_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader/memento"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var must = pgtest.Must

// rig is a listener whose follower notes the head. It polls once an hour, so
// what it learns comes from notifications and from the reads around a LISTEN.
type rig struct {
	*listener.Listener
	*sim.Writer
	t    *testing.T
	db   *pgtest.Database
	link *pgtest.Link
	seen atomic.Int64
}

func newRig(t *testing.T, mode listener.Mode) *rig { return newRigIn(t, pgtest.New(t), mode) }

func newRigIn(t *testing.T, db *pgtest.Database, mode listener.Mode) *rig {
	r := &rig{t: t, db: db}
	var err error
	r.Writer, err = sim.New(t.Context(), r.db.Pool)
	must(t, err)
	must(t, migrations.Up(t.Context(), r.db.Pool, migrations.Memento))

	var address string
	address, r.link = r.db.Via()
	pool := pgtest.Open(t, address+"&application_name=heard").Pool
	r.Listener = listener.New(pool, memento.New(pool, memento.Options{}).(driver.Source), listener.Options{
		Mode: mode, PollInterval: time.Hour, Logger: pgtest.Logger(t),
	})
	r.Follow("head", func(context.Context, time.Time) (bool, error) {
		var head int64
		err := r.db.QueryRow(context.Background(), "SELECT block_num FROM sync").Scan(&head)
		r.seen.Store(head)
		return false, err
	})
	return r
}

func (r *rig) start() {
	pgtest.Run(r.t, r.Run)
	<-r.Decided()
}

func (r *rig) commitIsSeen() {
	r.t.Helper()
	must(r.t, r.Commit(r.t.Context(), nil))
	pgtest.Eventually(r.t, "the commit is seen", func() bool { return r.seen.Load() == r.Head })
}

func (r *rig) awaitMode(mode listener.Mode) {
	r.t.Helper()
	pgtest.Eventually(r.t, "the mode is "+string(mode), func() bool { return r.Mode() == mode })
}

func TestCommitsDuringAReconnectAreSeen(t *testing.T) {
	t.Parallel()
	r := newRig(t, listener.Notify)
	r.start()
	for range 3 {
		r.commitIsSeen()
		r.awaitMode(listener.Notify)
		if r.db.Count("SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = 'heard' AND datname = current_database()") == 0 {
			t.Fatal("there was no connection to end")
		}
	}
	r.commitIsSeen()
}

func TestSilentLinkIsNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t, listener.Auto)
	r.start()
	r.commitIsSeen()
	r.link.Sever()
	r.link.Mend()
	r.commitIsSeen()
	if r.link.Swallowed() == 0 {
		t.Error("the notification was not lost")
	}
}

func TestAutoFollowsTheTrigger(t *testing.T) {
	t.Parallel()
	r := newRig(t, listener.Auto)
	r.start()
	r.awaitMode(listener.Notify)
	r.db.Do("ALTER TABLE sync DISABLE TRIGGER pgfeed_notify")
	r.awaitMode(listener.Poll)
	r.db.Do("ALTER TABLE sync ENABLE TRIGGER pgfeed_notify")
	r.awaitMode(listener.Notify)
	r.commitIsSeen()
}

func TestNotifyWithoutATriggerNamesTheRemedy(t *testing.T) {
	t.Parallel()
	r := newRig(t, listener.Notify)
	must(t, migrations.Down(t.Context(), r.db.Pool, migrations.Memento))
	if err := r.Run(pgtest.Context(t)); err == nil || !strings.Contains(err.Error(), "pgfeed migrate") {
		t.Errorf("got %v", err)
	}
}

func TestWakeUpsMergeAndFailedFetchesRepeat(t *testing.T) {
	t.Parallel()
	r := newRig(t, listener.Poll)
	calls, answers := make(chan struct{}), make(chan error)
	follower := r.Follow("by hand", func(ctx context.Context, _ time.Time) (bool, error) {
		select {
		case calls <- struct{}{}:
			return false, <-answers
		case <-ctx.Done():
			return false, nil
		}
	})
	r.start()

	follower.Wake()
	<-calls
	for range 100 {
		follower.Wake()
	}
	// One call for the failure, and one for all the wake-ups.
	for _, answer := range []error{errors.New("timeout"), nil} {
		answers <- answer
		<-calls
	}
	answers <- nil
	select {
	case <-calls:
		answers <- nil
		t.Error("the wake-ups were not merged")
	case <-time.After(200 * time.Millisecond):
	}
}

func TestPausedFollowerSleepsUntilItIsWoken(t *testing.T) {
	t.Parallel()
	r := newRig(t, listener.Notify)
	var (
		follower *listener.Follower
		calls    atomic.Int64
		isWanted atomic.Bool
	)
	follower = r.Follow("idle", func(context.Context, time.Time) (bool, error) {
		if !isWanted.Load() {
			follower.Pause()
		}
		calls.Add(1)
		return false, nil
	})
	r.start()
	pgtest.Eventually(t, "it has paused", func() bool { return calls.Load() > 0 })
	for range 10 {
		r.commitIsSeen()
	}
	// One wake-up may have come while it was pausing.
	if calls.Load() > 2 {
		t.Fatalf("it was called %d times", calls.Load())
	}

	isWanted.Store(true)
	follower.Wake()
	pgtest.Eventually(t, "commits wake it again", func() bool {
		r.commitIsSeen()
		return calls.Load() > 10
	})
}
