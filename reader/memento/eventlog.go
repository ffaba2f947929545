package memento

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// The values of EVENT_LOG.event_type, as SQL.
const (
	logFork  = "1001"
	logTrace = "1003"
)

// findInLog returns the id of the row that holds a position's anchor, or 0.
func findInLog(ctx context.Context, db pgread.Querier, v view, at position) (id int64, err error) {
	// Another branch can have the same transaction at the same seq. The query
	// rules out the present one; the mark, or else the block's time, the others.
	trustMark := v.logMarkHolds && at.log.id > 0
	lastID := int64(math.MaxInt64)
	if trustMark {
		lastID = at.log.id
	}
	rows, err := db.Query(ctx, `
		SELECT id, data FROM event_log WHERE block_num = $1 AND id <= $2 AND event_type = `+logTrace+`
		  AND data NOT IN (SELECT trace FROM transactions WHERE block_num = $1 AND seq + 0 = $3)
		ORDER BY id + 0`, at.anchor.block, lastID, at.anchor.seq)
	if err != nil {
		return 0, err
	}
	var (
		rowID int64
		data  []byte
	)
	_, err = pgx.ForEachRow(rows, []any{&rowID, &data}, func() error {
		micros := at.anchor.micros
		if !trustMark {
			blockTime, _ := time.Parse("2006-01-02T15:04:05", gjson.GetBytes(data, "block_timestamp").Str)
			micros = blockTime.UnixMicro()
		}
		seq := gjson.GetBytes(data, "trace.action_traces.0.receipt.global_sequence").Int()
		if identify(at.anchor.block, seq, micros, []byte(gjson.GetBytes(data, "trace.id").Str)) == at.anchor {
			id = rowID
		}
		return nil
	})
	return id, err
}

// logSummary has the lowest blocks of the log, each noBlock if there is none.
type logSummary struct {
	// lowestRow and lowestFork are among the rows after some id.
	lowestRow, lowestFork int64
	logBegins             int64
}

func summariseLog(ctx context.Context, db pgread.Querier, afterID int64) (summary logSummary, err error) {
	err = db.QueryRow(ctx, `
		SELECT coalesce(min(block_num), $2), coalesce(min(block_num) FILTER (WHERE event_type = `+logFork+`), $2),
		       coalesce((SELECT min(block_num) FROM event_log), $2)
		FROM event_log WHERE id > $1`, afterID, int64(noBlock)).
		Scan(&summary.lowestRow, &summary.lowestFork, &summary.logBegins)
	return summary, err
}

// firstLoggedTrace returns the lowest block in a range that had a trace when
// the log stood at throughID, or noBlock. It leaves out what history never
// holds: failed and empty traces.
func firstLoggedTrace(ctx context.Context, db pgread.Querier, fromBlock, toBlock, throughID int64) (int64, error) {
	const pageRows = 16
	for afterID := int64(-1); ; {
		rows, err := db.Query(ctx, `
			SELECT block_num, id, data FROM event_log logged
			WHERE (block_num, id) > ($1, $2) AND block_num <= $3 AND id <= $4 AND event_type = `+logTrace+`
			  AND NOT EXISTS (SELECT FROM event_log fork
			                  WHERE fork.id > logged.id AND fork.id <= $4
			                    AND fork.event_type = `+logFork+` AND fork.block_num <= logged.block_num)
			ORDER BY block_num, id LIMIT $5`, fromBlock, afterID, toBlock, throughID, pageRows)
		if err != nil {
			return 0, err
		}
		first := int64(noBlock)
		var data []byte
		read, err := pgx.ForEachRow(rows, []any{&fromBlock, &afterID, &data}, func() error {
			if gjson.GetBytes(data, "trace.status").Str == "executed" && gjson.GetBytes(data, "trace.action_traces.0").Exists() {
				first = min(first, fromBlock)
			}
			return nil
		})
		if err != nil || first != noBlock || read.RowsAffected() < pageRows {
			return first, err
		}
	}
}
