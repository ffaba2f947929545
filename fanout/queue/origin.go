package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// Two chains that have one name and one database for their queues would take each other's cursors for lost positions. So a
// queue lists its origins, which are the databases that have gone on from its cursor, and only their instances fill it.

// isOurOriginSQL takes this instance's origin, which is NULL if it has none.
func isOurOriginSQL(origin string) string { return `coalesce(` + origin + ` = ANY (origins), true)` }

func (s *Store) errAnotherChain() *reader.Error {
	return unavailable(fmt.Sprintf("the queues of the name %s were filled from another database or chain, and nothing shows that this server's has the same history; "+
		"give each chain its own --name, or if the feed has moved here for good, resume each queue with a start of your choice", s.options.Feed))
}

// checkChain refuses work with the queues of another chain.
func (s *Store) checkChain() error {
	if s.isStranger.Load() {
		return s.errAnotherChain()
	}
	return nil
}

// isOfAnotherChain is false while another instance fills the queue.
func (s *Store) isOfAnotherChain(q storedQueue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.roster.queues, func(entry rosterEntry) bool {
		_, isFilled := s.roster.instances[entry.filler]
		return entry.id == q.id && entry.isOfOtherOrigin && !isFilled
	})
}

// checkFeed fails if the feed's queues are being filled from another chain, and a file says which this one is.
// Any other database may only be behind, so its streams are served meanwhile.
func (s *Store) checkFeed(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, deadAfter)
	defer cancel()
	isFilled, err := s.proveOrigin(ctx)
	if err != nil || !isFilled || reader.TraitsOf(s.hub.Source()).Chain == "" {
		return nil //nolint:nilerr // It is tried again every second.
	}
	return s.checkChain()
}

func (s *Store) keepProving(ctx context.Context) {
	every(ctx, upkeepInterval, nil, func() {
		s.mu.Lock()
		isDue := slices.ContainsFunc(s.roster.queues, func(q rosterEntry) bool { return q.needsProof })
		s.mu.Unlock()
		if !isDue && s.origin.Load() != nil && !s.isStranger.Load() {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		_, err := s.proveOrigin(ctx)
		if err = cmp.Or(err, s.checkChain()); err != nil && !errors.Is(err, context.Canceled) {
			s.logFailure(err)
		}
	})
}

// proveOrigin adds this instance's origin to the queues whose cursors hold in its database. It reports whether a living instance fills any other.
func (s *Store) proveOrigin(ctx context.Context) (isFilled bool, err error) {
	origin, err := s.ownOrigin(ctx)
	if origin == nil {
		return false, err
	}
	var (
		id                   int64
		cursor               string
		hasFiller, isUnknown bool
		cursors              = map[int64]string{}
		mayBeBlank           = map[int64]bool{}
		hasOwn               bool
	)
	// A few queues a round are enough, and a different few each time.
	const mostAtOnce = 20
	err = s.fetch(ctx, pgtx.Query{
		SQL:       `SELECT true FROM pgfeed.queues WHERE feed = $1 AND source = $2 AND ` + isOurOriginSQL("$3") + ` LIMIT 1`,
		Arguments: []any{s.options.Feed, s.hub.Kind(), origin}, Read: scanInto(&hasOwn),
	}, pgtx.Query{
		SQL: `SELECT id, cursor, origins IS NULL, EXISTS (SELECT FROM pgfeed.instances WHERE id = filler AND heartbeat_at >= now() - $4::interval)
		      FROM pgfeed.queues WHERE feed = $1 AND source = $2 AND ` + needsProofSQL("$3") + ` ORDER BY random() LIMIT $5`,
		Arguments: []any{s.options.Feed, s.hub.Kind(), origin, deadAfter, mostAtOnce},
		Read: forEach([]any{&id, &cursor, &isUnknown, &hasFiller}, func() {
			cursors[id], mayBeBlank[id], isFilled = cursor, isUnknown, isFilled || hasFiller && !isUnknown
		}),
	})
	var proven []int64
	for id, cursor := range cursors {
		holds, failure := s.hub.Holds(ctx, cursor, mayBeBlank[id])
		if err = errors.Join(err, failure); holds {
			proven = append(proven, id)
		}
	}
	if proven != nil {
		err = s.transact(ctx, func(tx *pgx.Batch) {
			tx.Queue(`UPDATE pgfeed.queues SET origins = origins || $2::text WHERE id = ANY (ARRAY(
				SELECT id FROM pgfeed.queues WHERE id = ANY ($1) AND `+needsProofSQL("$2")+` FOR NO KEY UPDATE SKIP LOCKED))`, proven, origin)
		})
		s.upkeepDue.send()
	}
	if err == nil {
		s.isStranger.Store(!hasOwn && proven == nil && len(cursors) > 0)
	}
	return isFilled, err
}

func needsProofSQL(origin string) string {
	return `failure IS NULL AND ` + origin + `::text IS NOT NULL AND NOT coalesce(` + origin + ` = ANY (origins), false)`
}

// ownOrigin is nil for tables, whose queues must hear of a lost position after a restore into another cluster.
func (s *Store) ownOrigin(ctx context.Context) (*string, error) {
	if known := s.origin.Load(); known != nil || !reader.TraitsOf(s.hub.Source()).Steady {
		return known, nil
	}
	origin, err := s.hub.Origin(ctx)
	if err != nil {
		return nil, err
	}
	s.origin.Store(&origin)
	return &origin, nil
}
