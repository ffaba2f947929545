package store

import (
	"context"
	"strconv"
	"time"

	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Retention returns how long the log keeps a change. The default is also that of pgfeed.prune_changes.
func (s *State) Retention() time.Duration {
	if s.Retain == 0 {
		return 7 * 24 * time.Hour
	}
	return time.Duration(s.Retain) * time.Microsecond
}

// Retain stores the retention.
func (l *Log) Retain(ctx context.Context, retention time.Duration) error {
	_, err := l.Do(ctx, Call{Action: "retain", Arguments: map[string]int64{"micros": max(retention.Microseconds(), 1)}})
	return err
}

// Prune deletes some of the segments that are older than the stored retention, and reports whether it has left any.
func (l *Log) Prune(ctx context.Context) (more bool, err error) {
	const most = 100
	var deleted int
	err = Calls.Send(ctx, l.Pool, scanRow("SELECT pgfeed.prune_changes($1, NULL)", []any{most}, &deleted).AddTo)
	return deleted == most, err
}

const (
	// Segments are merged once there are this many, so that each change is rewritten once and an idle log not at all.
	mergedSegments = 200
	// A segment of this size is left alone, and a merged one ends at four times that.
	largeBytes = 64 << 10
)

// The last segment has the capture's place, and stays as it is.
var unmergedSQL = `
	SELECT ` + rowColumns + `, CASE WHEN bytes < ` + strconv.Itoa(largeBytes) + ` THEN entries END FROM (
		SELECT c.*, sum(least(bytes, ` + strconv.Itoa(largeBytes) + `)) OVER (ORDER BY last_at, c.step ROWS UNBOUNDED PRECEDING) AS total FROM (
			SELECT * FROM pgfeed.changes WHERE last_at >= (SELECT greatest(floor_at, merged_at, $1) FROM pgfeed.log_state)
			AND step > (SELECT greatest(step, merged_step, $2) FROM pgfeed.log_state) AND step < $3 ORDER BY last_at, step LIMIT 1000) c) sized
	WHERE total <= ` + strconv.Itoa(32*largeBytes)

// Merger rewrites the small segments that single commits leave as large ones, which compress well. One goroutine may use it.
type Merger struct {
	Log *Log
	// It is done with the segments through at and step, and has looked at those before triedAt.
	epoch             string
	at, step, triedAt int64
}

// Merge merges what is due among the next segments, and reports whether it should be called again at once.
func (m *Merger) Merge(ctx context.Context) (more bool, err error) {
	state := m.Log.Known()
	if state == nil || state.IsStandby {
		return false, nil
	}
	if state.Epoch != m.epoch {
		*m = Merger{Log: m.Log, epoch: state.Epoch}
	}
	if state.Step-m.triedAt <= mergedSegments {
		return false, nil
	}
	var rows []segment.Row
	if err := pgread.Fetch(ctx, m.Log.Pool, queryRows(unmergedSQL, state, &rows, time.UnixMicro(m.at), m.step, state.Step)); err != nil {
		return false, err
	}
	// Pruning drops whole segments, so a long one would keep its first changes well beyond their time.
	longest := min(time.Hour, state.Retention()/10)
	for count := runOf(rows, longest); count > 0; count = runOf(rows, longest) {
		if count > 1 {
			if err := m.replace(ctx, state, rows[:count]); err != nil {
				return false, err
			}
		}
		m.at, m.step, rows, more = rows[count-1].LastAt.UnixMicro(), rows[count-1].Step, rows[count:], true
	}
	if !more {
		m.triedAt = state.Step
	}
	return more, nil
}

// runOf returns how many of the first rows make one segment, or 0 if later ones may yet join them.
func runOf(rows []segment.Row, longest time.Duration) int {
	bytes := 0
	for i, row := range rows {
		if row.Entries == nil || row.LastAt.Sub(rows[0].LastAt) > longest {
			return max(i, 1)
		}
		if bytes += row.Bytes; bytes >= 4*largeBytes {
			return i + 1
		}
	}
	if len(rows) < mergedSegments {
		return 0
	}
	return len(rows)
}

func (m *Merger) replace(ctx context.Context, state *State, rows []segment.Row) error {
	joined, err := join(rows)
	if err != nil {
		return err
	}
	merged := joined.Row(rows[len(rows)-1].Step, nil)
	_, err = m.Log.Do(ctx, Call{Action: "merge", entries: merged.Entries, Arguments: map[string]any{
		"epoch": state.Epoch, "segment": merged, "first_at": rows[0].LastAt.UTC(), "first_step": rows[0].Step,
	}})
	return err
}
