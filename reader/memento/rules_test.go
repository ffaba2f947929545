package memento_test

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Each reading rule is taken out in turn, and the test that holds it must fail.
func TestEveryReadingRuleIsHeldByATest(t *testing.T) {
	pgtest.PlantBugs(t, []pgtest.Bug{
		{
			Name: "one snapshot", File: "../internal/pgread/snapshot.go", Test: "TestOneReadSeesOneSnapshot",
			Old: "REPEATABLE READ READ ONLY", New: "READ COMMITTED",
		},
		{
			Name: "final is at most the head", File: "view.go", Test: "TestCatchUpIsFinalOnlyUpToTheHead",
			Old: "min(v.head, v.irreversible)", New: "v.irreversible",
		},
		{
			Name: "only the master counts", File: "view.go", Test: "TestStandbyThatRunsAheadIsIgnored",
			Old: "WHERE m.is_master = 1", New: "",
		},
		{
			Name: "final never moves back", File: "view.go", Test: "TestFinalDoesNotMoveBackWithIrreversible",
			Old: "max(at.final, v.final)", New: "v.final",
		},
		{
			Name: "wait while the head is below final", File: "verify.go", Test: "TestRestartBelowFinalUndoesNothingFinal",
			Old: "v.head < min(at.final, at.Block) || ", New: "",
		},
		{
			Name: "a takeover shows in the backup table", File: "takeover.go", Test: "TestTakeoverIsWaitedOut",
			Old: "if t.notYetCopied {", New: "if false {",
		},
		{
			Name: "or else in the change of master", File: "takeover.go", Test: "TestTakeoverIsWaitedOut",
			Old: "t.masterChanged || ", New: "",
		},
		{
			Name: "irreversible streams stop at final", File: "stream.go", Test: "TestIrreversibleStreamStopsAtFinal",
			Old: "return v.confirmed", New: "return v.head",
		},
		{
			Name: "history goes by seq", File: "history.go", Test: "TestHistoryComesInSeqOrderHoweverItIsStored",
			Old: "block_time >= $2 ORDER BY seq LIMIT $3", New: "block_time >= $2 ORDER BY block_num, ctid LIMIT $3",
		},
		{
			Name: "the log is entered after what history covered", File: "view.go", Test: "TestOldForkRowsAreNotReplayedAfterHistory",
			Old: "at.log, at.master = v.logEnd, v.master", New: "at.log, at.master = logMark{}, v.master",
		},
		{
			Name: "a pruned log is not trusted", File: "forks.go", Test: "TestForkIsNamedAfterAnAbsence",
			Old: "if since.logBegins > max(survivor.block, safe.block) && ", New: "if false && ",
		},
		{
			Name: "TRANSACTIONS decides whether the last trace stands", File: "view.go", Test: "TestForkIsNamedAfterAnAbsence",
			Old: "v.anchorFound = anchorBlock != nil &&", New: "v.anchorFound = at.anchor.exists() || anchorBlock != nil &&",
		},
		{
			Name: "a logged trace that is not there is an orphan", File: "forks.go", Test: "TestForkIsNamedAfterAnAbsence",
			Old: "if orphan != noBlock {", New: "if false {",
		},
		{
			Name: "what is final is not sent again", File: "forks.go", Test: "TestRestartBelowFinalUndoesNothingFinal",
			Old: "if block <= safe.block {\n\t\treturn at.firstUnfinal(block),", New: "if block <= safe.block {\n\t\treturn forkPoint{block, true},",
		},
	})
}
