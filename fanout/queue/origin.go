package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// Two chains that have one name and one database for their queues would take each other's cursors for lost positions. So a
// queue lists its origins, which are the databases that have gone on from its cursor, and only their instances fill it.

// origins is the service that sees to that.
type origins struct {
	db        *database
	source    *source
	members   *membership
	upkeepDue signal

	// own names the source's database and chain. It is nil for tables, and until it is known.
	own atomic.Pointer[string]
	// isOtherChain says that the feed's queues are all of another.
	isOtherChain atomic.Bool
}

// isOurOriginSQL takes this instance's origin, which is NULL if it has none.
func isOurOriginSQL(origin string) string { return `coalesce(` + origin + ` = ANY (origins), true)` }

func (o *origins) errAnotherChain() *reader.Error {
	return unavailable(fmt.Sprintf("the queues of the name %s were filled from another database or chain, and nothing shows that this server's has the same history; "+
		"give each chain its own --name, or if the feed has moved here for good, resume each queue with a start of your choice", o.db.feed))
}

// checkChain refuses work with the queues of another chain.
func (o *origins) checkChain() error {
	if o.isOtherChain.Load() {
		return o.errAnotherChain()
	}
	return nil
}

// isOfAnotherChain is false while another instance fills the queue.
func (o *origins) isOfAnotherChain(q storedQueue) bool {
	known := o.members.roster()
	return slices.ContainsFunc(known.queues, func(entry rosterEntry) bool {
		_, isFilled := known.instances[entry.filler]
		return entry.id == q.id && entry.isOfOtherOrigin && !isFilled
	})
}

// checkFeed fails if the feed's queues are being filled from another chain, and a file says which this one is.
// Any other database may only be behind, so its streams are served meanwhile.
func (o *origins) checkFeed(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, deadAfter)
	defer cancel()
	isFilled, err := o.prove(ctx)
	if err != nil || !isFilled || o.source.traits.Chain == "" {
		return nil //nolint:nilerr // It is tried again every second.
	}
	return o.checkChain()
}

func (o *origins) run(ctx context.Context) {
	every(ctx, upkeepInterval, nil, func() {
		isDue := slices.ContainsFunc(o.members.roster().queues, func(q rosterEntry) bool { return q.needsProof })
		if !isDue && o.own.Load() != nil && !o.isOtherChain.Load() {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		_, err := o.prove(ctx)
		if err = cmp.Or(err, o.checkChain()); err != nil && !errors.Is(err, context.Canceled) {
			o.db.logFailure(err)
		}
	})
}

// prove adds this instance's origin to the queues whose cursors hold in its database. It reports whether a living instance fills any other.
func (o *origins) prove(ctx context.Context) (isFilled bool, err error) {
	origin, err := o.ownOrigin(ctx)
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
	err = o.db.fetch(ctx, pgtx.Query{
		SQL:       `SELECT true FROM pgfeed.queues WHERE feed_name = $1 AND source = $2 AND ` + isOurOriginSQL("$3") + ` LIMIT 1`,
		Arguments: []any{o.db.feed, o.db.kind, origin}, Read: scanInto(&hasOwn),
	}, pgtx.Query{
		SQL: `SELECT id, cursor, origins IS NULL, EXISTS (SELECT FROM pgfeed.instances WHERE id = filler AND heartbeat_at >= now() - $4::interval)
		      FROM pgfeed.queues WHERE feed_name = $1 AND source = $2 AND ` + needsProofSQL("$3") + ` ORDER BY random() LIMIT $5`,
		Arguments: []any{o.db.feed, o.db.kind, origin, deadAfter, mostAtOnce},
		Read: forEach([]any{&id, &cursor, &isUnknown, &hasFiller}, func() {
			cursors[id], mayBeBlank[id], isFilled = cursor, isUnknown, isFilled || hasFiller && !isUnknown
		}),
	})
	var proven []int64
	for id, text := range cursors {
		cursor, damage := reader.ParseCursor(text)
		if damage != nil {
			continue
		}
		holds, failure := o.source.hub.Holds(ctx, cursor, mayBeBlank[id])
		if err = errors.Join(err, failure); holds {
			proven = append(proven, id)
		}
	}
	if proven != nil {
		err = o.db.transact(ctx, func(tx *pgx.Batch) {
			tx.Queue(`UPDATE pgfeed.queues SET origins = origins || $2::text WHERE id = ANY (ARRAY(
				SELECT id FROM pgfeed.queues WHERE id = ANY ($1) AND `+needsProofSQL("$2")+` FOR NO KEY UPDATE SKIP LOCKED))`, proven, origin)
		})
		o.upkeepDue.send()
	}
	if err == nil {
		o.isOtherChain.Store(!hasOwn && proven == nil && len(cursors) > 0)
	}
	return isFilled, err
}

func needsProofSQL(origin string) string {
	return `failure IS NULL AND ` + origin + `::text IS NOT NULL AND NOT coalesce(` + origin + ` = ANY (origins), false)`
}

// ownOrigin is nil for tables, whose queues must hear of a lost position after a restore into another cluster.
func (o *origins) ownOrigin(ctx context.Context) (*string, error) {
	if known := o.own.Load(); known != nil || !o.source.traits.Steady {
		return known, nil
	}
	origin, err := o.source.hub.Origin(ctx)
	if err != nil {
		return nil, err
	}
	o.own.Store(&origin)
	return &origin, nil
}
