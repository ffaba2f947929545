package changelog

import (
	"cmp"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// view is what one snapshot says about the log and about one position. Its times are in microseconds.
type view struct {
	generation             string
	floor, head            mark
	bornAt, noticedAt, now int64
	standby                bool
	// hasBacklog says that commits wait to be numbered.
	hasBacklog bool

	// isMarked says that the position's mark is in the log, and ownGeneration is the generation there.
	isMarked      bool
	ownGeneration string
	// notice is the first after the position. Its time is 0 if there is none.
	notice notice
	// reach is where a read must stop: at its limit, the head or that notice. ReachTx is the transaction that goes on after it, or 0.
	reach   mark
	reachTx int64
	masks   masks
}

// notice is a row of pgfeed.notices: a loss if it has a reason, and else a change of schema.
type notice struct {
	mark
	tx                        int64
	table, reason, generation string
	columns                   []Column
}

func micros(column string) string {
	return "coalesce((extract(epoch FROM " + column + ") * 1000000)::bigint, 0)"
}

var viewSQL = `
	SELECT s.generation, floor, ` + micros("floor_at") + `, head, ` + micros("head_at") + `,
	       ` + micros("born_at") + `, ` + micros("noticed_at") + `, ` + micros("clock_timestamp()") + `, pg_is_in_recovery(), has_backlog,
	       (floor, floor_at) = ($1, $2) OR EXISTS (SELECT FROM pgfeed.changes WHERE local_seq = $1 AND received_at = $2)
	           OR EXISTS (SELECT FROM pgfeed.notices WHERE received_at = $2 AND after_seq = $1 AND reason IS NOT NULL),
	       coalesce((SELECT prior_generation FROM pgfeed.notices WHERE received_at > $2 ORDER BY received_at LIMIT 1), s.generation),
	       coalesce(n.after_seq, 0), ` + micros("n.received_at") + `, coalesce(n.tx, 0),
	       coalesce(n.table_name, ''), coalesce(n.reason, ''), coalesce(n.generation, ''), n.columns,
	       limited.reach, ` + micros("(SELECT received_at FROM pgfeed.changes WHERE local_seq = limited.reach)") + `,
	       coalesce(CASE limited.reach WHEN n.after_seq THEN n.tx WHEN head THEN open_tx ELSE (SELECT tx FROM pgfeed.changes WHERE local_seq = limited.reach + 1) END, 0),
	       ` + masksSQL + `
	FROM pgfeed.log_state s
	LEFT JOIN (SELECT * FROM pgfeed.notices WHERE received_at > $3 AND (reason IS NOT NULL OR $4) ORDER BY received_at LIMIT 1) n ON true,
	LATERAL (SELECT least($5, head, n.after_seq) AS reach) limited
	WHERE ` + formatGuard

// viewArguments ask about a position and a read from it up to limit, which stops at changes of schema only if it wants them.
func viewArguments(at position, limit int64, wantsSchema bool) []any {
	return []any{at.seq, time.UnixMicro(at.micros), time.UnixMicro(at.through()), wantsSchema, limit}
}

func scanView(row pgx.Row) (v view, err error) {
	n := &v.notice
	err = row.Scan(&v.generation, &v.floor.seq, &v.floor.micros, &v.head.seq, &v.head.micros,
		&v.bornAt, &v.noticedAt, &v.now, &v.standby, &v.hasBacklog, &v.isMarked, &v.ownGeneration,
		&n.seq, &n.micros, &n.tx, &n.table, &n.reason, &n.generation, &n.columns, &v.reach.seq, &v.reach.micros, &v.reachTx, &v.masks)
	if v.reachTx > v.reach.seq {
		v.reachTx = 0
	}
	return v, err
}

// query fills the view.
func (v *view) query(arguments []any) pgtx.Query {
	return pgtx.Query{SQL: viewSQL, Arguments: arguments, Read: func(rows pgx.Rows) (err error) {
		*v, err = pgx.CollectOneRow(rows, func(row pgx.CollectableRow) (view, error) { return scanView(row) })
		return err
	}}
}

// noPosition asks only about the log.
var noPosition = viewArguments(position{mark: mark{micros: latestTime}}, 0, false)

func (v view) status() reader.Status {
	status := reader.Status{Head: v.head.seq, Final: v.head.seq, Generation: v.generation}
	if v.head.seq > 0 {
		status.HeadTime = time.UnixMicro(v.head.micros)
	}
	return status
}

// isBehind is true where replication may yet bring a position, or its generation.
func (v view) isBehind(at position) bool {
	return v.standby && (at.through() > max(v.head.micros, v.noticedAt) || at.seq > v.head.seq)
}

// isAtNotice reports whether the view's notice is the very next thing after its position.
func (v view) isAtNotice(at position) bool {
	return v.notice.micros != 0 && v.notice.seq == at.seq && at.snapshot == nil
}

// verify takes a view that was asked about the position.
func (v view) verify(at position) error {
	switch {
	case v.isBehind(at):
		return nil
	case at.seq < v.floor.seq && at.micros >= v.bornAt:
		err := v.historyUnavailable()
		if at.snapshot != nil {
			// The log does not have the rest of its rows.
			err.Resume, err.Reason = "", err.Reason+", so the snapshot that was under way must begin again with from=snapshot"
		}
		return err
	case at.micros < v.bornAt:
		return resumableAfter(v.begins(), v.generationChanged("that position is from before this log began, or from another database"))
	case !v.isMarked || at.generation != hashGeneration(v.ownGeneration):
		return resumableAfter(min(at.through(), v.now), v.neverHad())
	}
	return nil
}

// begins is the earliest time that a stream can start after.
func (v view) begins() int64 { return max(v.floor.micros, v.bornAt) }

func resumableAfter(micros int64, err *reader.Error) *reader.Error {
	err.Resume = "after_time=" + time.UnixMicro(micros).UTC().Format(time.RFC3339Nano)
	return err
}

func (v view) neverHad() *reader.Error {
	return v.generationChanged("this database never had that position, as after a restore from a backup")
}

func (v view) generationChanged(cause string) *reader.Error {
	return &reader.Error{
		Code: reader.CodeGenerationChanged, Reason: cause,
		Message: fmt.Sprintf("%s; if you keep a copy, drop it and start again with from=snapshot, in generation %s", cause, v.generation),
	}
}

// lost is the error for a stream that has reached a loss of one of its tables.
func (v view) lost(loss notice) error {
	err := v.generationChanged(fmt.Sprintf("rows of %s may have come or gone unlogged, because %s", cmp.Or(loss.table, "any table"), loss.reason))
	err.Table, err.Message = loss.table, err.Message+"; otherwise add include=resets, to go on past it"
	err.Reason += ", so any copy of it, and any snapshot of it that was under way, must begin again with from=snapshot"
	return resumableAfter(loss.micros, err)
}

func (v view) historyUnavailable() *reader.Error {
	oldest := v.floor.seq + 1
	cause := fmt.Sprintf("the log now begins at local_seq %d", oldest)
	return resumableAfter(v.begins(), &reader.Error{
		Code: reader.CodeHistoryUnavailable, Oldest: oldest, Reason: cause + ", because of --retain",
		Message: cause + "; if you keep a copy, drop it and start again with from=snapshot, " +
			"and otherwise go on with from=oldest; raise --retain if clients stay away this long",
	})
}
