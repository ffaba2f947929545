package iotaindexer

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/mr-tron/base58"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// view is what one snapshot says about the database and about one position.
type view struct {
	// tip is the end of the last checkpoint: that of checkpoint -1 in an empty database.
	tip      position
	headTime time.Time
	genesis  []byte
	// firstTx is the lowest transaction that all the stream's tables still have.
	firstTx int64
	// lastTx is the highest that they all have. It is below the tip only if some are unwritten.
	lastTx     int64
	unwritten  []string
	watermarks map[string]watermark
	partitions *partitions

	hasPackages bool
	objects     objectTables
	// own describes the position's checkpoint, unless its row is missing.
	own struct {
		digest        []byte
		firstTx, txes *int64
	}
}

var viewSQL = `
	SELECT coalesce(head.sequence_number, -1), coalesce(head.network_total_transactions, 0) - 1, coalesce(head.epoch, -1),
	       head.checkpoint_digest, head.timestamp_ms, (SELECT checkpoint_digest FROM chain_identifier LIMIT 1),
	       own.checkpoint_digest, own.min_tx_sequence_number, own.network_total_transactions,
	       to_regclass('watermarks') IS NOT NULL, %s, ` + pgread.Readable("packages") + `,
	       (SELECT min(tx_sequence_number) FROM transactions WHERE tx_sequence_number <= $2)
	FROM (SELECT $3::text[]) wanted
	LEFT JOIN (SELECT * FROM checkpoints ORDER BY sequence_number DESC LIMIT 1) head ON true
	LEFT JOIN checkpoints own ON own.sequence_number = $1`

var viewSQLs = map[bool]string{false: fmt.Sprintf(viewSQL, "NULL::json"), true: fmt.Sprintf(viewSQL, watermarksSQL)}

func (s *stream) Look(ctx context.Context, db *pgtx.Tx, at *position) (view, error) {
	if at == nil {
		at = &position{}
	}
	// These end before the first checkpoint, which makes the first look load the real ones.
	none := &partitions{starts: []int64{0, 0}}
	var (
		v                   = view{partitions: cmp.Or(s.source.partitions.Load(), none)}
		head, lastTx, epoch int64
		digest              []byte
		millis, firstTx     *int64
		hasWatermarks       bool
	)
	err := db.QueryRow(ctx, viewSQLs[s.hasWatermarks], at.checkpoint, v.partitions.lastOf(0), allTables).Scan(
		&head, &lastTx, &epoch, &digest, &millis, &v.genesis, &v.own.digest, &v.own.firstTx, &v.own.txes, &hasWatermarks, &v.watermarks, &v.hasPackages, &firstTx)
	if err != nil {
		return view{}, err
	}
	if hasWatermarks && !s.hasWatermarks {
		s.hasWatermarks = true
		return s.Look(ctx, db, at)
	}
	// The first partition may have been dropped.
	if firstTx == nil || epoch != v.partitions.epoch {
		if v.partitions, err = s.source.loadPartitions(ctx, db, epoch); err == nil {
			firstTx, err = v.partitions.firstTransaction(ctx, db)
		}
	}
	if err == nil {
		err = s.lookAtTables(ctx, db, &v)
	}
	if err != nil {
		return view{}, err
	}
	v.firstTx = max(v.firstTx, *cmp.Or(firstTx, new(lastTx+1)))
	v.lastTx = min(v.lastTx, lastTx)
	v.tip = endOf(head, lastTx, digest)
	if len(v.genesis) >= 8 {
		v.tip.chain = binary.BigEndian.Uint64(v.genesis)
	}
	if millis != nil {
		v.headTime = time.UnixMilli(*millis)
	}
	return v, nil
}

// lookAtTables finds which transactions the stream's tables have, by their watermarks.
func (s *stream) lookAtTables(ctx context.Context, db *pgtx.Tx, v *view) error {
	const catalogInterval = 10 * time.Second
	if time.Since(s.objectsCheckedAt) > catalogInterval && (s.isTail || s.filter.Has(objects)) {
		found, err := lookAtObjectTables(ctx, db)
		if err != nil {
			return err
		}
		s.objects, s.objectsCheckedAt = found, time.Now()
	}
	v.objects = s.objects
	needed := s.tables(*v)
	used := needed
	if s.isTail {
		used = slices.Concat(needed, tablesByNumber)
	}
	if s.isTail && v.objects.areByNumber {
		used = append(used, v.tablesOf(objects)...)
	}
	err := v.markUnwritten(ctx, db, used)
	v.lastTx, v.unwritten = v.writtenThrough(needed)
	for _, table := range needed {
		v.firstTx = max(v.firstTx, v.watermarks[table].First)
	}
	return err
}

func (v view) status() reader.Status {
	return reader.Status{Head: v.tip.checkpoint, Final: v.tip.checkpoint, HeadTime: v.headTime, Generation: base58.Encode(v.genesis)}
}

// cursor returns the cursor for a position on the view's chain.
func (v view) cursor(at position) reader.Cursor {
	if v.tip.chain != 0 {
		at.chain = v.tip.chain
	}
	return at.cursor(max(v.tip.checkpoint, at.checkpoint))
}

// batch returns a batch without events.
func (v view) batch(end position) driver.Batch {
	state := driver.More
	if end.checkpoint > v.tip.checkpoint {
		state = driver.Ahead
	} else if end.nextTx() > v.tip.tx {
		floor := end.floor
		end, state = v.tip, driver.AtTip
		end.floor = floor
	}
	return driver.Batch{End: v.cursor(end), State: state, Status: v.status()}
}

// verify refuses a position from another chain, or one that pruning has overtaken.
func (v view) verify(ctx context.Context, db *pgtx.Tx, at position) error {
	switch {
	case at.chain != 0 && v.tip.chain != 0 && at.chain != v.tip.chain:
		return errOtherChain
	case at.checkpoint > v.tip.checkpoint:
		return nil
	case at.tx > v.tip.tx || v.contradicts(at):
		return errOtherChain
	case at.nextTx() < v.firstTx && at.nextTx() <= v.tip.tx:
		return v.historyUnavailable(ctx, db)
	case v.unwritten != nil && at.nextTx() > v.lastTx:
		return notWritten(v.unwritten...)
	}
	return nil
}

// contradicts finds out a test network that was reset to the same first checkpoint.
func (v view) contradicts(at position) bool {
	switch own := v.own; {
	case own.txes == nil:
		return false
	case at.mark != 0 && at.mark != markOf(own.digest):
		return true
	case at.ended:
		return at.tx != *own.txes-1
	default:
		return at.tx >= *own.txes || own.firstTx != nil && at.tx < *own.firstTx
	}
}

var errOtherChain = &reader.Error{
	Code:    reader.CodeGenerationChanged,
	Message: "the cursor is from another chain, or from before this one was reset; start again without it",
}

// oldestCheckpoint is the lowest start_checkpoint that is served.
func (v view) oldestCheckpoint(ctx context.Context, db *pgtx.Tx) (oldest int64, err error) {
	// It lies just past the last checkpoint that begins below firstTx. That is at
	// most a run of empty ones below the checkpoint that holds firstTx.
	err = db.QueryRow(ctx, `
		WITH holder AS (SELECT coalesce((SELECT checkpoint_sequence_number FROM transactions WHERE tx_sequence_number = $1), $2) AS number)
		SELECT coalesce((SELECT sequence_number + 1 FROM checkpoints
		                 WHERE sequence_number <= (SELECT number FROM holder) AND min_tx_sequence_number + 0 < $1
		                 ORDER BY sequence_number DESC LIMIT 1),
		                (SELECT min(sequence_number) FROM checkpoints), 0)`, v.firstTx, v.tip.checkpoint).Scan(&oldest)
	return oldest, err
}

func (v view) historyUnavailable(ctx context.Context, db *pgtx.Tx) error {
	oldest, err := v.oldestCheckpoint(ctx, db)
	if err != nil {
		return err
	}
	return &reader.Error{
		Code: reader.CodeHistoryUnavailable, Oldest: oldest,
		Reason: fmt.Sprintf("the indexer has what the filter needs only from checkpoint %d on", oldest), Resume: "from=oldest",
		Message: fmt.Sprintf("the indexer has pruned or left out what this stream needs, which it has from checkpoint %d on; "+
			"start there, or fetch the checkpoints between from a longer history", oldest),
	}
}
