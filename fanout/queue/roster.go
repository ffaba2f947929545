package queue

import (
	"maps"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// roster is who fills which of a feed's queues, and how they fare. It never changes once it is read.
type roster struct {
	// instances are the feed's living ones.
	instances map[string]instance
	queues    []rosterEntry
	// stalls has what the instances report, by queue.
	stalls map[int64]stall
}

type instance struct {
	// final is nil if it cannot fill queues.
	final *int64
}

func (i instance) canFill() bool { return i.final != nil }

type rosterEntry struct {
	id, revision, filterRevision int64
	name                         string
	// filler is empty if it has none.
	filler    string
	hasFailed bool
	// isOurs says that it is of this instance's kind of source and origin, and isIdle that it has outlived its idle_ttl.
	isOurs, isIdle bool
	// needsProof says that it does not list this instance's origin, and isOfOtherOrigin that it lists others.
	needsProof, isOfOtherOrigin bool
	// needsRegrouping says that some of its items have yet to get their groups, or to lose them.
	needsRegrouping bool
}

const idleSQL = `idle_ttl > '0' AND watched_at + idle_ttl < now() AND NOT EXISTS (SELECT FROM pgfeed.queue_watchers WHERE queue = q.id)`

// queryInstances finds a feed's living instances and their reports.
func (r *roster) queryInstances(feed, source string) pgtx.Query {
	r.instances, r.stalls = map[string]instance{}, map[int64]stall{}
	var (
		id      string
		found   instance
		reports []stallReport
	)
	return pgtx.Query{
		SQL: `SELECT id, final, stalls FROM pgfeed.instances
			WHERE heartbeat_at >= now() - $3::interval AND feed = $1 AND source = $2 ORDER BY id`,
		Arguments: []any{feed, source, deadAfter},
		Read: forEach([]any{&id, &found.final, &reports}, func() {
			for _, report := range reports {
				report.by = id
				for _, queue := range report.Queues {
					// The filler's own report is the one that another instance can act on.
					if !r.stalls[queue].Filling {
						r.stalls[queue] = report.stall
					}
				}
			}
			r.instances[id], found, reports = found, instance{}, nil
		}),
	}
}

func (r *roster) queryQueues(feed, source string, origin *string) pgtx.Query {
	var q rosterEntry
	return pgtx.Query{
		SQL: `SELECT id, revision, filter_revision, name, coalesce(filler, ''), failure IS NOT NULL, source = $2 AND ` + isOurOriginSQL("$3") + `, ` + idleSQL + `,
			source = $2 AND ` + needsProofSQL("$3") + `, NOT ` + isOurOriginSQL("$3") + `,
			grouped_through IS NOT NULL AND (grouped_through < last_place OR group_by = '') FROM pgfeed.queues q WHERE feed_name = $1`,
		Arguments: []any{feed, source, origin},
		Read: forEach([]any{
			&q.id, &q.revision, &q.filterRevision, &q.name, &q.filler, &q.hasFailed, &q.isOurs, &q.isIdle, &q.needsProof, &q.isOfOtherOrigin, &q.needsRegrouping,
		}, func() {
			r.queues, q = append(r.queues, q), rosterEntry{}
		}),
	}
}

var errUnserved = unavailable("no server is running for this queue, or none can write to pgfeed.instances")

// stallOf returns why a queue is stalled, or nil.
func (r *roster) stallOf(queue int64) *reader.Error {
	if found, stalled := r.stalls[queue]; stalled {
		return unavailable(found.Reason)
	}
	if len(r.instances) == 0 {
		return errUnserved
	}
	return nil
}

// fillerStall returns what a queue's present filler reports of its own work, if anything.
func (r *roster) fillerStall(q rosterEntry) stall {
	if found := r.stalls[q.id]; found.Filling && found.by == q.filler {
		return found
	}
	return stall{}
}

func (r *roster) furthestFinal() (furthest int64) {
	for other := range maps.Values(r.instances) {
		if other.final != nil {
			furthest = max(furthest, *other.final)
		}
	}
	return furthest
}

// hasOtherFiller reports whether another instance could take a queue over from this one.
func (r *roster) hasOtherFiller(self string) bool {
	for id := range r.instances {
		if id != self {
			return true
		}
	}
	return false
}
