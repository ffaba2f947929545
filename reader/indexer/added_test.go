package indexer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	sim "github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

const approvalsLine = "  - {name: approvals, block: block_number, order: [tx_index, log_index]}\n"

func mixedBlocks(count int) (blocks []sim.Block) {
	for range count {
		blocks = append(blocks, sim.Block{{Table: "approvals"}, payment("alice", "bob"), {Table: "approvals"}, payment("bob", "carol")})
	}
	return blocks
}

// idsOf leaves out the rows' numbers within their blocks, which count the rows of all tables.
func idsOf(holder *client) (ids []string) {
	for _, message := range holder.Messages {
		if message.Type == "row" {
			ids = append(ids, gjson.GetBytes(message.Data, "id").Str)
		}
	}
	return ids
}

func TestAddedTableDisturbsNoStreamOfOtherTables(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	must(t, c.Commit(t.Context(), mixedBlocks(40)...))
	without := strings.Replace(c.Style.File(), approvalsLine, "", 1)
	for name, file := range map[string]string{"last": c.Style.File(), "first": strings.Replace(without, "tables:\n", "tables:\n"+approvalsLine, 1)} {
		// These stop within an old block, within a final one, within one that is not, and at the tip.
		for _, had := range []int{5, 61, 77, 80} {
			t.Run(fmt.Sprint(name, " after ", had), func(t *testing.T) {
				holder := readertest.Subscribe(t, open(t, c.db.Pool, without, indexer.Options{}), "from=oldest&tables=transfers")
				must(t, holder.Read(1<<20, had))
				later := readertest.Subscribe(t, open(t, c.db.Pool, file, indexer.Options{}), "tables=transfers&cursor="+holder.Cursor).Resume()
				if got, want := slices.Concat(idsOf(holder), idsOf(later)), idsOf(c.subscribe("from=oldest&tables=transfers").Drain()); !slices.Equal(got, want) {
					t.Errorf("got %v, want %v", got, want)
				}
			})
		}
	}
}

func TestStreamOfAllTablesIsToldOfAnAddedTablesPast(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ block, told, fork int64 }{"none": {block: 1030}, "final": {block: 1002, told: 1002}, "not final": {block: 1018, fork: 1018}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newChain(t, sim.Subsquid)
			c.write(twentyBlocks)
			holder := readertest.Subscribe(t, open(t, c.db.Pool, strings.Replace(c.Style.File(), approvalsLine, "", 1), indexer.Options{}), "from=oldest").Drain()
			c.db.Do("INSERT INTO approvals VALUES ('new', $1, 9, 9)", test.block)
			c.write(strings.Repeat(".", 11))
			if holder.Source = c.source; test.told != 0 {
				wantChangeFrom(t, holder.Reconnect(), "was added to the indexer's file", test.told, false)
				return
			}
			must(t, holder.Resume().Differs(c.subscribe("from=oldest").Drain().Entries))
			if !slices.Equal(holder.Forks, slices.DeleteFunc([]int64{test.fork}, func(block int64) bool { return block == 0 })) {
				t.Errorf("the forks are %v", holder.Forks)
			}
		})
	}
}

func TestForkThatCameWithAnAddedTableIsDelivered(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write(twentyBlocks)
	holder := readertest.Subscribe(t, open(t, c.db.Pool, strings.Replace(c.Style.File(), approvalsLine, "", 1), indexer.Options{}), "from=oldest&tables=transfers").Drain()
	c.fork(1018, "xxx")
	holder.Source = c.source
	c.wantAll(holder.Resume())
}
