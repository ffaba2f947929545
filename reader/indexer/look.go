package indexer

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// indexerStatus is what one snapshot says of the indexer.
type indexerStatus struct {
	// Reported is the indexer's final block. Kept is that or a higher one that it has reported before, and final is kept less any confirmations.
	head, reported, kept, final int64
	headTime                    time.Time
	// highest is that of the [promise]. Ahead is the final block of the furthest part of an indexer whose parts advance by themselves.
	highest, ahead int64
	// oldest is the first block that is not pruned.
	oldest int64
	// shape is a digest of the tables' column names. A column may be added without any row being written.
	shape uint16
	// hasOddFinal says that the status had a final block that was NULL or above its head.
	hasOddFinal bool

	// Stamps can be compared only within one run of one server. SeenAt is its time in Unix milliseconds.
	snapshot  string
	serverRun time.Time
	seenAt    int64
	standby   bool
}

// isComparable reports whether equal stamps in two snapshots stand for equal rows.
func (s indexerStatus) isComparable(other indexerStatus) bool {
	return s.serverRun.Equal(other.serverRun) && s.shape == other.shape
}

const noBlock = math.MaxInt64

// promise is the highest block that has been final in one run of one server, and has not been taken back.
// After a failover, the blocks up to it could be of another branch.
type promise struct {
	final     int64
	serverRun time.Time
	// highest also counts the blocks that have been taken back, as for a reindex.
	highest int64
}

// lookPlan says which blocks a look compares with a window: those after checkedAfter, and those that have become final.
type lookPlan struct {
	// snapshot is nil for a look that compares nothing.
	snapshot                  *string
	checkedAfter, head, final int64
	// isWhole says that those are all that can matter.
	isWhole bool
}

const beyondAll = 1 << 60

var lookNowhere lookPlan

// planLook has a small window compared whole. Of a large one it takes the last block with rows: an indexer
// rolls back from the top, so it cannot change an earlier block without writing that one anew.
func planLook(w *window) lookPlan {
	const smallRows = 500
	if w == nil {
		return lookNowhere
	}
	plan := lookPlan{snapshot: &w.snapshot, checkedAfter: w.anchorAfter(w.final), head: w.head, final: w.final, isWhole: true}
	var rows int64
	for _, b := range w.between(plan.checkedAfter, w.head) {
		if rows += b.rows; rows > smallRows {
			plan.checkedAfter, plan.isWhole = w.lastWithRows(w.head)-1, false
			break
		}
	}
	return plan
}

// lookResult is what one look has found: the status, and the blocks that it has measured.
type lookResult struct {
	indexerStatus
	blocks []block
}

// query fills a lookResult, and the targets for any further columns.
func (s *source) query(found *lookResult, c *catalog, plan lookPlan, further ...any) pgtx.Query {
	known := s.promise.Load()
	promised := cmp.Or(known, &promise{final: -1})
	return pgtx.Query{
		SQL: c.lookSQL, Arguments: []any{plan.snapshot, plan.checkedAfter, plan.head, plan.final, promised.final, promised.serverRun, s.confirmations},
		Read: func(rows pgx.Rows) error {
			_, err := pgx.CollectOneRow(rows, func(row pgx.CollectableRow) (bool, error) { return true, found.scan(row, further...) })
			if err == nil {
				if found.highest = found.kept; found.serverRun.Equal(promised.serverRun) {
					found.highest = max(found.kept, promised.highest)
				}
				s.promise.CompareAndSwap(known, &promise{found.kept, found.serverRun, found.highest})
			}
			return err
		},
	}
}

var errNoStatus = notYet("the indexer's status returns no row; wait for the indexer to start, unless the chain, network or source in its file is misspelt")

// timeOf takes a timestamp as JSON has it, which is in UTC if it has no zone, or Unix seconds.
func timeOf(value gjson.Result) time.Time {
	if value.Type == gjson.Number {
		return time.Unix(value.Int(), 0)
	}
	inUTC, _ := time.Parse("2006-01-02T15:04:05", value.Str)
	return cmp.Or(inUTC, value.Time())
}

func (s *lookResult) scan(row pgx.Row, further ...any) error {
	var (
		fields                      *string
		head, reported, kept, final *int64
		now                         time.Time
		numbers                     []int64
		shape                       int32
	)
	targets := []any{&fields, &head, &reported, &kept, &final, &shape, &s.snapshot, &s.serverRun, &now, &s.standby, &numbers}
	if err := row.Scan(append(targets, further...)...); err != nil {
		return err
	}
	if fields == nil {
		return errNoStatus
	}
	status := gjson.Parse(*fields).Array()
	oldest := status[0].Get("oldest")
	switch {
	case len(status) > 1:
		return misfit("status returns several rows, as with several chains, and must return one")
	case !oldest.Exists():
		return misfit("status has no column oldest; %s", oldestRemedy)
	case oldest.Type != gjson.Number && oldest.Type != gjson.Null:
		return misfit("oldest is %.64s, and must be a block's number", oldest.Raw)
	}
	s.oldest, s.seenAt, s.blocks = max(0, oldest.Int()), now.UnixMilli(), blocksOf(numbers)
	// Nothing can come before the oldest block, so a stream may stand right before it while the indexer is still new.
	before := s.oldest - 1
	s.head, s.reported, s.kept, s.final = max(*head, before), max(*reported, before), max(*kept, before), max(*final, before)
	s.ahead = status[0].Get("pgfeed_ahead").Int()
	s.headTime, s.shape = timeOf(status[0].Get("head_time")), uint16(shape)
	s.hasOddFinal = *head > before && (status[0].Get("final").Type == gjson.Null || status[0].Get("final").Int() > s.head)
	return nil
}

// checkInterval is how long a change may go unseen that is not a rollback. One is always seen before its block is called final.
const checkInterval = 5 * time.Second

// extend returns the window that a look has found, or nil if more must be measured for that.
func (s *lookResult) extend(old *window, plan lookPlan) *window {
	if old == nil || !s.isComparable(old.indexerStatus) {
		return nil
	}
	isDue := time.Since(old.checkedAt) > checkInterval
	w := &window{indexerStatus: s.indexerStatus, from: old.from, checkedAt: old.checkedAt, census: old.census}
	if s.snapshot == old.snapshot {
		// A status may follow the clock, or a sequence.
		if s.head != old.head || s.final != old.final || s.oldest != old.oldest || isDue && !old.isChecked {
			return nil
		}
		same := *old
		same.indexerStatus = s.indexerStatus
		return &same
	}

	if s.head < old.head || s.head > old.head+lookBlocks || s.final < old.final || min(s.final, plan.checkedAfter) > old.final+lookFinalBlocks ||
		isDue && !plan.isWhole || s.oldest < old.oldest || s.oldest-1 > old.anchorAfter(old.final) {
		return nil
	}
	expected := slices.Concat(old.between(old.final, min(s.final, plan.checkedAfter)), old.between(plan.checkedAfter, old.head))
	if len(s.blocks) < len(expected) || firstDifference(expected, s.blocks[:len(expected)], old.head, sameStamp) <= old.head ||
		len(s.blocks) > len(expected) && s.blocks[len(expected)].number <= old.head {
		return nil
	}
	w.blocks = slices.Concat(old.blocks, s.blocks[len(expected):])
	if plan.isWhole {
		w.checkedAt, w.isChecked = time.Now(), true
	}
	w.succeed(old, old.head)
	return w
}

// look returns the window of a transaction's snapshot. Its census is new if that is due, or if wantsCensus says so.
func (s *source) look(ctx context.Context, db *pgtx.Tx, c *catalog, wantsCensus func(*window) bool) (w *window, err error) {
	var found lookResult
	old := s.window.Load()
	plan := planLook(old)
	if err := db.Read(ctx, s.query(&found, c, plan)); err != nil {
		return nil, err
	}
	if w = found.extend(old, plan); w == nil {
		w, err = measurer{db, c}.remake(ctx, old, found.indexerStatus)
	}
	if err == nil && (w.isCensusDue() || wantsCensus(w)) {
		w, err = measurer{db, c}.recount(ctx, w)
	}
	if err != nil {
		return nil, err
	}
	s.publish(old, w)
	return w, nil
}

// publish leaves alone a window that another read has made meanwhile, which may be the newer.
func (s *source) publish(old, w *window) { s.window.CompareAndSwap(old, w) }
