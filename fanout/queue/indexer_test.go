package queue_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	sim "github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

// indexed is an indexer's database.
type indexed struct {
	*sim.Writer
	t  *testing.T
	db *pgtest.Database
}

// newIndexed has one row in each block from 1000 on.
func newIndexed(t *testing.T, blocks int, amount uint64) indexed {
	db := pgtest.New(t)
	writer, err := sim.New(t.Context(), db.Pool, sim.Subsquid)
	must(t, err)
	c := indexed{writer, t, db}
	must(t, c.Commit(t.Context(), payments(blocks, amount)...))
	return c
}

func payments(blocks int, amount uint64) []sim.Block {
	return slices.Repeat([]sim.Block{{{Table: "transfers", Recipient: "alice", Amount: amount}}}, blocks)
}

func (c indexed) source() reader.Source {
	config, err := indexer.ParseConfig([]byte(c.Style.File()))
	must(c.t, err)
	return indexer.New(c.db.Pool, config, indexer.Options{})
}

func rowLabels(first, last int) string {
	var all []string
	for block := first; block <= last; block++ {
		all = append(all, fmt.Sprint("row ", block))
	}
	return strings.Join(all, ", ")
}

func TestOrphansOfAForkBelowFinalAreParked(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"in a plain queue": "", "in groups": "&group_by=recipient", "in a full queue": "&max_depth=27"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newIndexed(t, 33, 1)
			r := start(t, c.db, c.source())
			r.create("from=oldest" + settings)
			r.awaitDepth(27)
			c.Final = 0
			must(t, c.Fork(t.Context(), 1022, payments(11, 2)...))
			r.await("has lost its position", func(q queue.Status) bool { return q.Error != nil && !q.Stalled })
			if lost := r.status().Error; lost.BlockNum == nil || *lost.BlockNum != 1022 || lost.Resume != "start_block=1022" {
				t.Fatalf("the queue says %+v", lost)
			}
			parked, err := r.store.Parked(t.Context(), "work", 0, 99)
			if err != nil || strings.Join(labels(parked), ", ") != rowLabels(1022, 1026) || !strings.Contains(parked[0].Reason, "may be an orphan") {
				t.Fatalf("the parked items are %v, with %v", labels(parked), err)
			}
			r.wantItems(rowLabels(1000, 1021))
			must(t, r.store.Resume(t.Context(), "work", request("start_block=1022")))
			r.wantItems(rowLabels(1022, 1026))
		})
	}
}

func TestQueueWaitsForItsConfirmations(t *testing.T) {
	t.Parallel()
	c := newIndexed(t, 30, 1)
	r := start(t, c.db, c.source())
	r.create("from=oldest&confirmations=12&where.recipient=alice")
	r.wantItems(rowLabels(1000, 1017))
	r.await("has no lag", func(q queue.Status) bool { return q.Lag == 0 && q.Depth == 0 })

	c.Final = 0
	must(t, c.Fork(t.Context(), 1020, payments(11, 2)...))
	must(t, r.edit("where.recipient=bob", ""))
	r.wantItems("row 1018")
	if err := r.edit("confirmations=3", ""); !strings.Contains(fmt.Sprint(err), "no list") {
		t.Errorf("got %v", err)
	}
	r.update("confirmations=20")
	must(t, c.Commit(t.Context(), payments(10, 2)...))
	r.wantItems("row 1019, row 1020")
	r.update("confirmations=0")
	r.wantItems(rowLabels(1021, 1034))
}

func TestFinalRowsThatWaitForConfirmationsKeepTheirFilter(t *testing.T) {
	t.Parallel()
	for _, others := range []int{1, 2000} {
		c := newIndexed(t, 30, 1)
		r := start(t, c.db, c.source())
		list := []string{"alice"}
		for i := range others {
			list = append(list, fmt.Sprint("other", i))
		}
		r.create("from=oldest&confirmations=12&where.recipient=" + strings.Join(list, ","))
		must(t, r.edit("", "where.recipient=alice"))
		must(t, c.Commit(t.Context(), payments(9, 1)...))
		must(t, r.edit("where.recipient=alice", ""))
		must(t, c.Commit(t.Context(), payments(7, 1)...))
		r.wantItems(rowLabels(1000, 1023) + ", row 1033")
	}
}

func TestQueueThatMissedOldRowsResumesWithinItsOwnBlocks(t *testing.T) {
	t.Parallel()
	c := newIndexed(t, 60, 1)
	r := start(t, c.db, c.source())
	r.create("start_block=1050")
	r.wantItems(rowLabels(1050, 1053))
	r.stop()
	c.db.Do("INSERT INTO transfers VALUES ('late', 1003, 9, 9)")
	must(t, c.Commit(t.Context(), payments(1, 1)...))
	r = start(t, c.db, c.source())
	r.await("has lost its position", func(q queue.Status) bool { return q.Error != nil && !q.Stalled })
	if lost := r.status().Error; !strings.Contains(lost.Message, "start_block=1050, which") || lost.Resume != "" {
		t.Errorf("the queue says %+v", lost)
	}
	must(t, r.store.Resume(t.Context(), "work", request("from=next")))
	r.wantItems("row 1054")
}

func TestCursorWithoutRowsAdmitsNoOtherChain(t *testing.T) {
	t.Parallel()
	state, first, other := pgtest.New(t), newIndexed(t, 0, 1), newIndexed(t, 0, 2)
	must(t, first.Commit(t.Context(), make([]sim.Block, 20)...))
	must(t, other.Commit(t.Context(), append(make([]sim.Block, 50), payments(20, 2)...)...))
	r := startApart(t, state, first.db, first.source())
	r.create("from=now")
	pgtest.Eventually(t, "it is being filled", func() bool { return state.Count("SELECT count(filler) FROM pgfeed.queues") == 1 })
	hub := fanout.New(other.db.Pool, other.source(), fanout.Options{})
	if err := queue.New(state.Pool, hub, queue.Options{}).Run(pgtest.Context(t)); !strings.Contains(fmt.Sprint(err), "its own --name") {
		t.Errorf("got %v", err)
	}
}

func TestSecondChainOfOneNameIsRefused(t *testing.T) {
	t.Parallel()
	state, first := pgtest.New(t), newIndexed(t, 30, 1)
	r := startApart(t, state, first.db, first.source())
	r.create("from=oldest")
	r.awaitDepth(24)
	for name, other := range map[string]indexed{"behind": newIndexed(t, 9, 2), "ahead": newIndexed(t, 90, 2)} {
		hub := fanout.New(other.db.Pool, other.source(), fanout.Options{})
		if err := queue.New(state.Pool, hub, queue.Options{}).Run(pgtest.Context(t)); !strings.Contains(fmt.Sprint(err), "its own --name") {
			t.Errorf("a chain that is %s got %v", name, err)
		}
	}

	// Another database of the same chain takes the queue over.
	copied := newIndexed(t, 31, 1)
	second := startApart(t, state, copied.db, copied.source())
	r.stop()
	second.wantItems(rowLabels(1000, 1024))
	second.stop()

	// A chain that is alone ends no queue, and takes one only when it is told to.
	other := newIndexed(t, 90, 2)
	stranger := startApart(t, state, other.db, other.source())
	stranger.await("has stalled", func(q queue.Status) bool { return q.Stalled && strings.Contains(q.Error.Message, "its own --name") })
	_, watching := stranger.store.Watch(t.Context(), "work")
	if _, making := stranger.store.Create(t.Context(), "more", nil); watching == nil || making == nil {
		t.Errorf("watching got %v, and making a queue %v", watching, making)
	}
	must(t, stranger.store.Resume(t.Context(), "work", request("start_block=1083")))
	stranger.await("is filled", func(q queue.Status) bool { return q.Depth == 1 && !q.Stalled })
}
