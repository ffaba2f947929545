package changelog

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// begins is the earliest time that a stream can start after.
func begins(state *store.State) int64 { return max(state.Floor.At, state.BornAt) }

func resumableAfter(micros int64, err *reader.Error) *reader.Error {
	err.Resume = "after_time=" + time.UnixMicro(micros).UTC().Format(time.RFC3339Nano)
	return err
}

func neverHad(state *store.State) *reader.Error {
	return generationChanged(state, "this database never had that position, as after a restore from a backup")
}

func generationChanged(state *store.State, cause string) *reader.Error {
	return &reader.Error{
		Code: reader.CodeGenerationChanged, Reason: cause,
		Message: fmt.Sprintf("%s; if you keep a copy, drop it and start again with from=snapshot, in generation %s", cause, state.Head.Generation),
	}
}

// lost is the error for a stream that has reached a loss of one of its tables.
func lost(state *store.State, table, reason string, at int64) error {
	err := generationChanged(state, fmt.Sprintf("rows of %s may have come or gone unlogged, because %s", cmp.Or(table, "any table"), reason))
	if t := state.Catalog.Among([]string{table}); len(t) == 1 && t[0].Relation == 0 {
		err.Message = err.Reason + "; if you keep a copy, drop it, and take a new snapshot once such a table is tracked again"
	}
	err.Table, err.Message = table, err.Message+"; otherwise resume from your cursor with include=resets, to go on past it"
	err.Reason += ", so any copy of it, and any snapshot of it that was under way, must begin again with from=snapshot"
	return resumableAfter(at, err)
}

const alteredReason = "it was altered in a way that changed its rows, which are not sent again"

// altered is the error for a copy that has reached DDL which changed its rows.
func altered(state *store.State, notice *segment.Entry) error {
	err := generationChanged(state, notice.Table+" was altered in a way that changed its rows, which are not sent again")
	err.Table, err.Message = notice.Table, err.Message+"; otherwise resume from your cursor with include=schema, to go on past it"
	return resumableAfter(notice.At, err)
}

func historyUnavailable(state *store.State) *reader.Error {
	oldest := state.Floor.Seq + 1
	cause := fmt.Sprintf("the log now begins at local_seq %d", oldest)
	return resumableAfter(begins(state), &reader.Error{
		Code: reader.CodeHistoryUnavailable, Oldest: oldest, Reason: cause + ", because of --retain",
		Message: cause + "; if you keep a copy, drop it and start again with from=snapshot, " +
			"and otherwise go on with from=oldest; raise --retain if clients stay away this long",
	})
}

func lacksOldValues(through int64) error {
	return &reader.Error{
		Code: reader.CodeHistoryUnavailable, Oldest: through + 1,
		Message: fmt.Sprintf("changes up to local_seq %d were logged without their old values, so where cannot filter them; "+
			"start again with from=snapshot, and if this comes back, run `pgfeed migrate`", through),
	}
}

func notLogged(table, problem string) *reader.Error {
	err := pgread.Blocked("changes to %s are not being logged, because %s; mend that and run `pgfeed track` on it, or else `pgfeed untrack`, "+
		"and leave it out: delete a queue that has only this table, and give any other `pgfeed queue update --remove tables=%[1]s`", table, problem)
	err.Field = "tables"
	return err
}
