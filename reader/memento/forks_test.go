package memento_test

import (
	"slices"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/reader"
)

// Each case starts from blocks 1000 to 1019, final through 1011, which the
// client has read. It sees nothing more until the writer is done.
func TestForkIsNamedAfterAnAbsence(t *testing.T) {
	t.Parallel()
	const full, firstReversible = "xxxxxxxxxxxxxxxxxxxx", 1012
	cases := []struct {
		name, blocks string
		writer       func(*chain)
		forks        []int64
	}{
		{"no fork", full, func(c *chain) { c.write("x.x") }, nil},
		{"first commit only", full, func(c *chain) { c.fork(1016) }, []int64{1016}},
		{"fork row", full, func(c *chain) { c.fork(1016); c.write("xxxxxx") }, []int64{1016}},
		{"fork row on empty blocks", "xxxxxxxxxxxxxx....xx", func(c *chain) { c.fork(1016); c.write("......") }, []int64{1016}},
		{"only empty blocks replaced", "xxxxxxxxxxxxxx......", func(c *chain) { c.fork(1016); c.write(".xx..") }, []int64{1016}},
		{"two forks", full, func(c *chain) { c.fork(1018); c.fork(1015); c.write(".xxxxx") }, []int64{1015}},
		{"fork above the client", full, func(c *chain) { c.write("xxx"); c.fork(1022); c.write("xx") }, []int64{1022}},
		{"row lost", full, func(c *chain) { c.forkAndExit(1016); c.write(".xxxxx") }, []int64{1016}},
		{"row lost, and a later one is not", full, func(c *chain) {
			c.forkAndExit(1015)
			c.write("....")
			c.fork(1018)
			c.write("xxxx")
		}, []int64{1015}},
		{"row lost among empty blocks", "xxxxxxxxxxxxxx....xx", func(c *chain) { c.forkAndExit(1016); c.write("...xxx") }, []int64{firstReversible}},
		{"row lost, and empty blocks filled", "xxxxxxxxxxxxxx......", func(c *chain) { c.forkAndExit(1016); c.write(".xx..") }, []int64{firstReversible}},
		{"row pruned while its orphans stay", full, func(c *chain) {
			c.fork(1014)
			c.write("..................")
		}, []int64{firstReversible}},
		{"row pruned with its orphan, and a later one is not", "xxxxxxxxxxxxxx...xxx", func(c *chain) {
			c.fork(1013)
			c.write("......")
			c.fork(1017)
			c.write("............")
		}, []int64{firstReversible}},
		{"log pruned altogether", full, func(c *chain) { c.fork(1016); c.write(full + full) }, []int64{firstReversible}},
		{"restart above final", full, func(c *chain) { must(c.t, c.Restart(c.t.Context(), 1015)); c.write(".") }, []int64{1015}},
	}
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			c := newChain(t)
			c.write(tc.blocks)
			client := c.subscribe("from=oldest").Drain()
			tc.writer(c)
			client.Resume().WantForks(tc.forks...)
			if isPrecaution := slices.Contains(tc.forks, firstReversible); isPrecaution != (len(client.ExactForks) < len(tc.forks)) {
				t.Errorf("of the forks %v, %v claim to be exact", tc.forks, client.ExactForks)
			}
			c.wantAll(client, 0, c.Head)
		})
	}
}

func TestFailedTraceIsNotTakenForAnOrphan(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxxxxxxx")
	failed := sim.Transfer("alice", "bob", "1.00000000 WAX", "")
	failed.Failed = true
	must(t, c.Commit(t.Context(), sim.Block{failed}))
	c.write("xx")
	client := c.subscribe("from=oldest").Drain()
	c.fork(1011)
	c.write("xxx")
	client.Resume().WantForks(1011)
	c.wantAll(client, 0, c.Head)
}

func TestForkSeenAtOnceIsNotRepeatedByItsRow(t *testing.T) {
	t.Parallel()
	for _, blocks := range []string{"xxxxxxxxxx", "xxxxx....."} {
		c := newChain(t)
		c.write(blocks)
		client := c.subscribe("from=oldest").Drain()
		c.fork(1008)
		client.Drain()
		c.fork(1006)
		client.Drain().WantForks(1008, 1006)
		c.write("xxxxx")
		client.Resume().WantForks(1008, 1006)
		c.wantAll(client, 0, c.Head)
	}
}

func TestOldForkRowsAreNotReplayedAfterHistory(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxxxxxxxxxxxxxxxxx")
	c.fork(1017)
	c.write("xxxx")
	client := c.subscribe("start_block=1000").Drain()
	c.write("x")
	client.Drain().WantForks()
	c.wantAll(client, 0, c.Head)
}

func TestForkReachesAFilterThatMatchesNothing(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxxxxxxx")
	client := c.subscribe("from=oldest&accounts=nobody").Drain()
	c.fork(1007)
	c.write("xxxx")
	client.Resume().WantForks(1007)
}

func TestRestartBelowFinalUndoesNothingFinal(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxxxxxxxxxxxxxxxxx")
	head, final := c.subscribe("from=oldest").Drain(), c.subscribe("from=oldest&irreversible=true").Drain()
	must(t, c.Restart(t.Context(), 1008))
	for c.Unreplayed() > 0 {
		head.Drain()
		final.Resume()
		must(t, c.Replay(t.Context()))
	}
	head.Drain().WantForks(1012)
	c.wantAll(head, 0, c.Head)
	final.Drain().WantForks()
	c.wantAll(final, 0, c.Final())
}

func TestFinalDoesNotMoveBackWithIrreversible(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxxxxxxxxxxxxxxxxx")
	client := c.subscribe("from=oldest").Drain()
	c.Irreversible, c.FinalityLag = 1005, 100
	c.write("x")
	c.wantAll(client.Drain(), 0, c.Head)
	if client.Complete != 1011 {
		t.Errorf("final is %d, want 1011", client.Complete)
	}
}

func TestCursorAheadOfTheDatabaseWaitsAndInventsNoFork(t *testing.T) {
	t.Parallel()
	ahead, behind := newChain(t), newChain(t)
	behind.Time, behind.LastLogID = ahead.Time, 500
	ahead.write("xxxxxxxxxxxx..")
	client := ahead.subscribe("from=oldest").Drain()

	client.Source = behind.source
	for _, blocks := range []string{"xx", "xxxxxxx", "xxx."} {
		behind.write(blocks)
		client.Resume()
		if client.State != driver.Ahead {
			t.Fatalf("at head %d the state is %v, want Ahead", behind.Head, client.State)
		}
	}
	behind.write(".xx")
	client.Resume().WantForks()
	behind.wantAll(client, 0, behind.Head)
}

func TestCursorOnABranchThatTheOtherDatabaseNeverSaw(t *testing.T) {
	t.Parallel()
	first, second := newChain(t), newChain(t)
	second.Time = first.Time
	first.write("xxxxxxxxxxxxxxxx")
	client := first.subscribe("from=oldest").Drain()

	// The same log ids hold the same block numbers, on another branch from 1012.
	second.write("xxxxxxxxxxxx")
	second.Time = second.Time.Add(1e9)
	second.write("xxxxxx")
	client.Source = second.source
	client.Resume().WantForks(1008)
	second.wantAll(client, 0, second.Head)
}

func TestIrreversibleStreamWithAReversibleCursor(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxxxxxxxxx")
	kept := c.subscribe("from=oldest").Drain()
	c.write("xx")
	orphaned := c.subscribe("from=oldest").Drain()
	c.fork(1013)
	c.write("x")

	for _, client := range []*client{kept, orphaned} {
		client.Request["irreversible"] = []string{"true"}
		client.Resume()
		if client.State != driver.Held {
			t.Fatalf("the state is %v, want Held", client.State)
		}
	}
	c.write("xxxxxxxxxx")
	c.wantAll(kept.Drain(), 0, c.Final())
	wantError(t, orphaned.TryDrain(), reader.CodeBadRequest, "orphaned")
}
