package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
)

// fillers claims queues for this instance, and runs a filler for each.
type fillers struct {
	db        *database
	source    *source
	editor    *editor
	members   *membership
	health    *sourceHealth
	origins   *origins
	failures  *failures
	metrics   metrics
	upkeepDue signal
	// onAdded hears of a queue that has got items.
	onAdded func(queue int64)

	// Fillers get only a share of the pool, and those that have failed get one connection among them.
	slots, retrySlots *semaphore.Weighted
	// adding watches their inserts as a whole.
	adding  watchdog.Watchdog
	running sync.WaitGroup

	mu      sync.Mutex
	byQueue map[int64]*filler
	// stalledAt is when each queue was last stalled in this instance's hands.
	stalledAt map[int64]time.Time
}

// rebalance takes the queues that this instance should have, within a round of upkeep. Their fillers last until life ends.
func (fs *fillers) rebalance(life, round context.Context, r *roster) error {
	taken, err := fs.claim(round, fs.choose(r))
	fs.noteClaims(r, taken, err)
	fs.fillOnly(life, r, taken)
	return err
}

// noteEmptied tells a queue's filler, if it is here, that there may be room again.
func (fs *fillers) noteEmptied(queue int64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.byQueue[queue]; f != nil {
		f.emptied.send()
	}
}

// addStalls adds the queues that cannot be filled.
func (fs *fillers) addStalls(queues map[stall][]int64) {
	sourceFailure := fs.health.failure()
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for queue, f := range fs.byQueue {
		if found, stalled := f.stall(sourceFailure); stalled {
			queues[found] = append(queues[found], queue)
			if found.Filling {
				fs.stalledAt[queue] = time.Now()
			}
		} else {
			delete(fs.stalledAt, queue)
		}
	}
}

// An instance never gives a queue away; others take it. So one that is frozen
// or cut off needs to do nothing, and a queue is never without a filler. For a
// moment it may have two, which its cursor makes harmless.

// retakeAfter is how long an instance leaves alone a queue that has stalled on it.
const retakeAfter = time.Minute

// choose returns the queues to take. An instance that cannot fill takes those
// that nobody has all the same, so that somebody reports their stall.
func (fs *fillers) choose(r *roster) (chosen []rosterEntry) {
	canFill := fs.health.failure() == nil
	fs.mu.Lock()
	defer fs.mu.Unlock()
	maps.DeleteFunc(fs.stalledAt, func(_ int64, at time.Time) bool { return time.Since(at) > retakeAfter })

	shares := map[string][]rosterEntry{}
	for _, q := range r.queues {
		filler, alive := r.instances[q.filler]
		_, stalledHere := fs.stalledAt[q.id]
		switch stalled := r.fillerStall(q); {
		case !q.isOurs || q.hasFailed:
		case q.filler == fs.members.id:
			shares[fs.members.id] = append(shares[fs.members.id], q)
		case !alive, stalled.Lost, canFill && (!filler.canFill() || stalled.Filling && !stalledHere):
			chosen = append(chosen, q)
		case !stalled.Filling:
			shares[q.filler] = append(shares[q.filler], q)
		}
	}
	if !canFill || len(chosen) > 0 || len(fs.stalledAt) > 0 {
		return chosen
	}

	// Each round halves the difference to the largest share.
	var largest []rosterEntry
	for _, id := range slices.Sorted(maps.Keys(shares)) {
		if len(shares[id]) > len(largest) {
			largest = shares[id]
		}
	}
	return largest[:(len(largest)-len(shares[fs.members.id]))/2]
}

// claim takes those of the chosen queues that nobody else has taken meanwhile, and returns them.
func (fs *fillers) claim(ctx context.Context, chosen []rosterEntry) (taken []int64, err error) {
	// This keeps the result small. The rest follow in the next round.
	const mostAtOnce = 2000
	var (
		ids     []int64
		fillers []string
	)
	for _, q := range chosen[:min(len(chosen), mostAtOnce)] {
		ids, fillers = append(ids, q.id), append(fillers, q.filler)
	}
	if ids == nil {
		return nil, nil
	}
	err = fs.db.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(`
			WITH taken AS (
				UPDATE pgfeed.queues SET filler = $1 WHERE id = ANY (ARRAY(
					SELECT id FROM pgfeed.queues JOIN unnest($2::bigint[], $3::text[]) chosen (id, was) USING (id)
					WHERE coalesce(filler, '') = was AND failure IS NULL FOR NO KEY UPDATE OF queues SKIP LOCKED))
				RETURNING id)
			SELECT ARRAY(SELECT id FROM taken)`, fs.members.id, ids, fillers).Query(scanInto(&taken))
	})
	if err != nil {
		return nil, err
	}
	return taken, nil
}

var errRowLocked = unavailable("another transaction has locked its row in pgfeed.queues")

// noteClaims makes a stall of a queue that stays without a living filler.
func (fs *fillers) noteClaims(r *roster, taken []int64, claimErr error) {
	for _, q := range r.queues {
		var outcome error
		switch _, alive := r.instances[q.filler]; {
		case alive || q.hasFailed || slices.Contains(taken, q.id):
		case q.isOurs:
			outcome = cmp.Or[error](claimErr, errRowLocked)
		case q.isOfOtherOrigin:
			outcome = fs.origins.errAnotherChain()
		}
		fs.failures.note(work{q.id, cannotClaim}, outcome)
	}
}

// fillOnly runs a filler for each queue that this instance had or has just taken, and stops the others.
func (fs *fillers) fillOnly(ctx context.Context, r *roster, taken []int64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	unwanted := maps.Clone(fs.byQueue)
	for _, q := range r.queues {
		if q.hasFailed || q.filler != fs.members.id && !slices.Contains(taken, q.id) {
			continue
		}
		delete(unwanted, q.id)
		// A filler whose queue has been changed can add nothing, but may wait long before it tries.
		if old := fs.byQueue[q.id]; old == nil || old.revision.Load() != q.revision {
			if old != nil {
				old.stop()
			}
			filling, stop := context.WithCancel(ctx)
			f := newFiller(fs, q, stop, r.fillerStall(q))
			fs.byQueue[q.id] = f
			fs.running.Go(func() { f.run(filling) })
		} else {
			old.noteFilter(q.filterRevision)
		}
	}
	for queue, f := range unwanted {
		f.stop()
		delete(fs.byQueue, queue)
	}
	if len(taken) > 0 {
		// The stalls that came with them must go on showing.
		fs.members.beatDue.send()
	}
}
