package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// An instance never gives a queue away; others take it. So one that is frozen
// or cut off needs to do nothing, and a queue is never without a filler. For a
// moment it may have two, which its cursor makes harmless.

// retakeAfter is how long an instance leaves alone a queue that has stalled on it.
const retakeAfter = time.Minute

// choose returns the queues to take. An instance that cannot fill takes those
// that nobody has all the same, so that somebody reports their stall.
func (s *Store) choose(r roster) (chosen []rosterEntry) {
	canFill := s.source.failure() == nil
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.stalledAt, func(_ int64, at time.Time) bool { return time.Since(at) > retakeAfter })

	shares := map[string][]rosterEntry{}
	for _, q := range r.queues {
		filler, alive := r.instances[q.filler]
		_, stalledHere := s.stalledAt[q.id]
		switch stalled := r.fillerStall(q); {
		case !q.isOurs || q.hasFailed:
		case q.filler == s.instance:
			shares[s.instance] = append(shares[s.instance], q)
		case !alive, stalled.Lost, canFill && (!filler.canFill() || stalled.Filling && !stalledHere):
			chosen = append(chosen, q)
		case !stalled.Filling:
			shares[q.filler] = append(shares[q.filler], q)
		}
	}
	if !canFill || len(chosen) > 0 || len(s.stalledAt) > 0 {
		return chosen
	}

	// Each round halves the difference to the largest share.
	var largest []rosterEntry
	for _, id := range slices.Sorted(maps.Keys(shares)) {
		if len(shares[id]) > len(largest) {
			largest = shares[id]
		}
	}
	return largest[:(len(largest)-len(shares[s.instance]))/2]
}

// claim takes those of the chosen queues that nobody else has taken meanwhile, and returns them.
func (s *Store) claim(ctx context.Context, chosen []rosterEntry) (taken []int64, err error) {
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
	err = s.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(`
			WITH taken AS (
				UPDATE pgfeed.queues SET filler = $1 WHERE id = ANY (ARRAY(
					SELECT id FROM pgfeed.queues JOIN unnest($2::bigint[], $3::text[]) chosen (id, was) USING (id)
					WHERE coalesce(filler, '') = was AND failure IS NULL FOR NO KEY UPDATE OF queues SKIP LOCKED))
				RETURNING id)
			SELECT ARRAY(SELECT id FROM taken)`, s.instance, ids, fillers).Query(scanInto(&taken))
	})
	if err != nil {
		return nil, err
	}
	return taken, nil
}

var errRowLocked = unavailable("another transaction has locked its row in pgfeed.queues")

// noteClaims makes a stall of a queue that stays without a living filler.
func (s *Store) noteClaims(r roster, taken []int64, claimErr error) {
	for _, q := range r.queues {
		var outcome error
		switch _, alive := r.instances[q.filler]; {
		case alive || q.hasFailed || slices.Contains(taken, q.id):
		case q.isOurs:
			outcome = cmp.Or[error](claimErr, errRowLocked)
		case q.isOfOtherOrigin:
			outcome = s.errAnotherChain()
		}
		s.note(work{q.id, cannotClaim}, outcome)
	}
}
