package memento

import (
	"errors"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// noBlock is what a search for a lowest block finds in no rows.
const noBlock = math.MaxInt64

// view is what one snapshot says about the database and about one position.
type view struct {
	head, final  int64
	irreversible int64
	// confirmed is the last final block that has the stream's confirmations. Only irreversible streams go by it.
	confirmed int64
	headTime  time.Time
	master    int64
	takenAt   time.Time
	// inTakeover says that head and final were cut back to what is in the tables.
	inTakeover bool

	// anchorFound says that TRANSACTIONS still has the position's anchor.
	anchorFound bool
	// next is the block of the first trace after the anchor, or noBlock.
	next int64
	// newest is the block of the last trace, or 0.
	newest int64
	// oldest is the first block with traces, or noBlock. It is left at 0 where
	// the anchor proves that nothing after the position was pruned.
	oldest int64
	// firstUnconfirmed is the first block with traces above confirmed, or noBlock.
	// Only irreversible streams ask for it.
	firstUnconfirmed int64

	// logEnd is the last row of the log.
	logEnd logMark
	// logMarkHolds says that the position's mark is a place in this log.
	logMarkHolds bool
	// forks are the blocks of the fork rows after the mark, in the log's order.
	forks []int64
}

// viewShape picks the parts of the statement that a stream needs and may run.
type viewShape struct {
	tables
	reversible, filtered bool
}

// viewStatements has the text for each of the few shapes, once it has been needed.
var viewStatements sync.Map

// sql takes the anchor's seq and time as $1 and $2, the log mark as $3, and without forks the confirmations as $4.
func (shape viewShape) sql() string {
	text, known := viewStatements.Load(shape)
	if !known {
		text, _ = viewStatements.LoadOrStore(shape, shape.spell())
	}
	return text.(string)
}

func (shape viewShape) spell() string {
	none := strconv.FormatInt(noBlock, 10)

	// The tables may be pruned in separate commits.
	oldest := `CASE WHEN anchor.trx_id IS NULL THEN coalesce((SELECT min(block_num) FROM transactions), ` + none + `) ELSE 0 END`
	if shape.filtered {
		oldest = `greatest(coalesce((SELECT min(block_num) FROM transactions), ` + none + `),
		                   coalesce((SELECT min(block_num) FROM receipts), ` + none + `))`
	}
	notYetCopied := `false`
	if shape.backup {
		notYetCopied = `EXISTS (SELECT FROM bkp_traces WHERE block_num > newest.block_num AND block_num <= least(m.block_num, m.irreversible))`
	}
	firstUnconfirmed := `coalesce((SELECT min(block_num) FROM transactions WHERE block_num > least(m.block_num - $4, m.irreversible)), ` + none + `)`
	log, logJoin := `$3::bigint, 0, NULL::bigint, NULL::bigint[]`, ``
	if shape.reversible {
		firstUnconfirmed = none
		log = `coalesce(last.id, 0), coalesce(last.block_num, 0),
		       (SELECT block_num FROM event_log WHERE id = $3),
		       ARRAY(SELECT block_num FROM event_log WHERE $3 >= 0 AND id > $3 AND event_type = ` + logFork + ` ORDER BY id)`
		logJoin = `LEFT JOIN (SELECT id, block_num FROM event_log ORDER BY id DESC LIMIT 1) last ON true`
	}

	return `
		SELECT m.sourceid, m.block_num, m.irreversible, m.block_time,
		       other.block_num, other.irreversible, coalesce(other.xmin = m.xmin, false), ` + notYetCopied + `,
		       anchor.block_num, anchor.trx_id,
		       coalesce((SELECT block_num FROM transactions WHERE seq > $1 AND block_time >= $2 ORDER BY seq LIMIT 1), ` + none + `),
		       newest.block_num, ` + oldest + `, ` + firstUnconfirmed + `, ` + log + `
		FROM sync m
		CROSS JOIN (SELECT coalesce((SELECT block_num FROM transactions ORDER BY block_num DESC LIMIT 1), 0) AS block_num) newest
		LEFT JOIN sync other ON other.sourceid <> m.sourceid
		LEFT JOIN transactions anchor ON anchor.seq = $1 AND anchor.block_time = $2
		` + logJoin + `
		WHERE m.is_master = 1
		ORDER BY m.block_num, other.block_num DESC LIMIT 1`
}

func (shape viewShape) arguments(at position, confirmations int64) []any {
	seq, blockTime := at.anchor.lowerBounds()
	if shape.reversible {
		return []any{seq, blockTime, at.log.id}
	}
	return []any{seq, blockTime, at.log.id, confirmations}
}

func (shape viewShape) scan(row pgx.Row, at position, confirmations int64) (view, error) {
	var (
		v           view
		writers     takeoverSigns
		anchorBlock *int64
		anchorTrxID []byte
		markBlock   *int64
	)
	err := row.Scan(&v.master, &v.head, &v.irreversible, &v.headTime,
		&writers.otherHead, &writers.otherIrreversible, &writers.flippedLast, &writers.notYetCopied,
		&anchorBlock, &anchorTrxID, &v.next, &v.newest, &v.oldest, &v.firstUnconfirmed,
		&v.logEnd.id, &v.logEnd.block, &markBlock, &v.forks)
	if errors.Is(err, pgx.ErrNoRows) {
		return view{}, errNoMaster
	}
	if err != nil {
		return view{}, err
	}

	v.final, v.takenAt = min(v.head, v.irreversible), time.Now()
	writers.masterChanged = !shape.backup && at.master != 0 && at.master != v.master
	writers.correct(&v, at)
	v.confirmed = v.final
	if confirmations > 0 {
		v.confirmed = max(0, min(v.final, v.head-confirmations))
	}
	if v.inTakeover {
		// The statement went by the new master's claim, and blocks above final may yet be copied.
		v.firstUnconfirmed = min(max(v.next, v.confirmed+1), v.final+1)
	}

	v.anchorFound = anchorBlock != nil && identify(*anchorBlock, at.anchor.seq, at.anchor.micros, anchorTrxID) == at.anchor
	v.logMarkHolds = at.log.id == 0 || markBlock != nil && *markBlock == at.log.block
	if !v.logMarkHolds {
		v.forks = nil
	}
	if !shape.reversible {
		v.logEnd = noLogMark
	}
	return v, nil
}

// errNoMaster passes, since an operator may move the flag in two commits.
var errNoMaster = errors.New("SYNC has no row with is_master = 1")

func (v view) status() reader.Status {
	status := reader.Status{Head: v.head, Final: v.final, Generation: generation}
	if v.head > 0 {
		status.HeadTime = v.headTime
	}
	return status
}

// oldestReadable is the lowest start_block that is served.
func (v view) oldestReadable() int64 { return min(v.oldest, v.head+1) }

// batch returns a batch without events.
func (v view) batch(end position, state driver.State) driver.Batch {
	// A final trace that waits for its confirmations is older than this read, so the time would not vouch for it.
	if state == driver.AtTip && v.firstUnconfirmed > v.final && end.anchor.exists() && end.Block-end.anchor.block >= quietBlocks {
		end.quietAt = time.Now().Unix()
	}
	return driver.Batch{End: end.cursor(), State: state, Status: v.status(), FromLog: end.Block > v.final}
}

// adopt notes in a position what the view has shown, once the position has
// been found to lie on the view's branch.
func (v view) adopt(at position) position {
	at.final = max(at.final, v.final)
	at.log, at.master = v.logEnd, v.master
	at.quietAt = 0
	if v.newest == 0 {
		at.quietAt = time.Now().Unix()
	} else if !at.anchor.exists() {
		at.emptyThrough = v.oldest - 1
	}
	return at
}
