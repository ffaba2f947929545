// Package apply makes a feed's databases match its description, and says what it does.
package apply

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/rules"
)

// Feed is what should be, and where.
type Feed struct {
	// State keeps the queues.
	Pool, State *pgxpool.Pool
	Source      driver.Source
	// Install sees to pgfeed's own objects, through [Run.Do], and reports whether they can then be read.
	Install func(context.Context) (areUsable bool, err error)
	// Log is nil for a source without tracked tables.
	Log *Log
	// Queues is nil if the description leaves them open.
	Queues       []Queue
	QueueOptions queue.Options
	Rules        *rules.Rules
}

// Run is the work on one feed.
type Run struct {
	Out  io.Writer
	Name string
	// Names are those of all the file's feeds.
	Names []string
	// Check only prints the steps. Prune adds those that remove what is not listed.
	Check, Prune bool
	// Differences counts the steps so far.
	Differences int

	feed   Feed
	queues *queue.Store
	// isBare says that pgfeed's objects have yet to be installed, and so nothing can be compared.
	isBare bool
}

// Do prints some steps and then takes them, unless there are none or this is a check.
func (r *Run) Do(work func() error, steps ...string) error {
	for _, step := range steps {
		r.Differences++
		r.say("%s", step)
	}
	if r.Check || steps == nil {
		return nil
	}
	return work()
}

func (r *Run) say(format string, args ...any) {
	_, _ = fmt.Fprintf(r.Out, "%s: %s.\n", r.Name, fmt.Sprintf(format, args...))
}

// Apply goes on after a table or a queue that fails, but then removes nothing, since the failure may be a misspelled name.
func (r *Run) Apply(ctx context.Context, feed Feed) error {
	r.feed = feed
	if !r.Check {
		unlock, err := r.lock(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	areUsable, err := feed.Install(ctx)
	if r.isBare = !areUsable; err != nil {
		return err
	}
	if err := r.alignLog(ctx); err != nil {
		return err
	}
	unlistedTables, badTables := r.alignTables(ctx)

	// A queue starts after all that has been committed, which only the reader of a slot can tell. No server may be running.
	if streamer, ok := feed.Source.(driver.Streamer); ok && !r.isBare && len(feed.Queues) > 0 {
		var streaming sync.WaitGroup
		defer streaming.Wait()
		life, stop := context.WithCancel(ctx)
		defer stop()
		streaming.Go(func() { streamer.Stream(life, func() {}) })
	}
	unlistedQueues, badQueues := r.alignQueues(ctx)
	if err := errors.Join(badTables, badQueues, r.checkRules(ctx)); err != nil {
		return err
	}
	if err := r.checkUnneeded(ctx, unlistedTables); err != nil {
		return err
	}
	return r.remove(append(unlistedQueues, unlistedTables...))
}

func (r *Run) checkRules(ctx context.Context) (failures error) {
	if r.feed.Rules != nil && r.Check && (r.isBare || r.Differences > 0) {
		r.say("its access rules can be checked only after these steps")
		return nil
	}
	for _, found := range r.feed.Rules.Examine(ctx, r.feed.Source) {
		if failures = errors.Join(failures, found.Err); found.IsWarning {
			r.say("access: %s", found.Text)
		}
	}
	return failures
}

// removal is a step that only Prune takes.
type removal struct {
	what, step string
	// table is empty for a queue.
	table string
	// key is that of the list which would have it, and isOpen says that there is no such list.
	key    string
	isOpen bool
	work   func() error
}

func (r *Run) remove(removals []removal) (failures error) {
	for _, one := range removals {
		switch {
		case one.isOpen && r.Prune:
			r.say("%s stays, since the feed has no key %s; with %[2]s: [] it would go", one.what, one.key)
		case one.isOpen:
		case r.Prune:
			failures = errors.Join(failures, r.Do(one.work, one.step))
		default:
			r.say("%s is not in the file, and stays; --prune would remove it", one.what)
		}
	}
	return failures
}

const (
	applyLock = 0x7067666565640002 // "pgfeed", 2
	// lockLife ends the turn of a frozen command. Each step is safe without the lock, so a slow one may lose it too.
	lockLife = 5 * time.Minute
)

// lock has commands take turns, so that each sees all that the one before has done. It lasts for a transaction, which suits a pooler.
func (r *Run) lock(ctx context.Context) (unlock func(), err error) {
	conn, err := r.feed.State.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	own := conn.Hijack().PgConn()
	unlock = func() { pgtx.Close(own) }
	try := fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = %d; SELECT pg_try_advisory_xact_lock(%d)",
		lockLife.Milliseconds(), applyLock)
	ctx, cancel := context.WithTimeout(ctx, 2*lockLife)
	defer cancel()
	for isFirst := true; ; isFirst = false {
		results, err := own.Exec(ctx, try).ReadAll()
		if err == nil && string(results[2].Rows[0][0]) == "t" {
			return unlock, nil
		} else if err == nil {
			err = own.Exec(ctx, "ROLLBACK").Close()
		}
		if err != nil {
			unlock()
			return nil, fmt.Errorf("waiting for its turn: %w", err)
		}
		if isFirst {
			r.say("waiting for another pgfeed apply")
		}
		pause.For(ctx, 200*time.Millisecond)
	}
}
