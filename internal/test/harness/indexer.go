package harness

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

type IndexerWorld struct {
	*indexersim.Writer
	t      *testing.T
	Random *rand.Rand
	// most is the size of the largest block.
	most int
	kept trimPositions
}

func IndexerWorldOf(style indexersim.Style) func(*testing.T, *pgtest.Database, *rand.Rand) World {
	return func(t *testing.T, db *pgtest.Database, random *rand.Rand) World {
		writer, err := indexersim.New(t.Context(), db.Pool, style)
		must(t, err)
		MustRun(t, "migrate", "--source", string(style), "--database-url", db.URL)
		w := &IndexerWorld{Writer: writer, t: t, Random: random, most: 4, kept: trimPositions{1000, 1000}}
		w.Settle()
		return w
	}
}

func (w *IndexerWorld) Step() {
	blocks := make([]indexersim.Block, 1+w.Random.IntN(2))
	for i := range blocks {
		blocks[i] = indexersim.RandomBlock(w.Random, w.most)
	}
	if w.Random.IntN(8) > 0 || w.Head == w.Final {
		must(w.t, w.Commit(w.t.Context(), blocks...))
	} else {
		must(w.t, w.Fork(w.t.Context(), w.Head-w.Random.Int64N(min(4, w.Head-w.Final)), blocks[w.Random.IntN(2):]...))
	}
}

// Settle ends every client's stream in one block, so that none can be done early.
func (w *IndexerWorld) Settle() {
	var last indexersim.Block
	for _, account := range indexersim.Accounts {
		for _, table := range indexersim.Tables {
			last = append(last, indexersim.Row{Table: table, Sender: account, Recipient: account, Amount: w.Random.Uint64()})
		}
	}
	empty := make([]indexersim.Block, indexersim.Depth)
	must(w.t, w.Commit(w.t.Context(), slices.Concat(empty, []indexersim.Block{last}, empty)...))
}

func (w *IndexerWorld) PruneAll() { must(w.t, w.Prune(w.t.Context(), w.Final)) }

func (w *IndexerWorld) RandomSubscription(random *rand.Rand) *Subscription {
	from, tables, senders := w.kept.oldest+random.Int64N(w.Head+5-w.kept.oldest), indexersim.Tables[:1+random.IntN(2)], indexersim.Accounts[random.IntN(len(indexersim.Accounts)):]
	request := fmt.Sprintf("tables=%s&start_block=%d&irreversible=%t", strings.Join(tables, ","), from, random.IntN(3) == 0)
	if len(senders) < len(indexersim.Accounts) {
		request += "&where.sender=" + strings.Join(senders, ",")
	}
	return &Subscription{Request: request, Events: func() []ledger.Entry {
		return w.Select(func(r indexersim.Row) bool {
			return r.Block >= from && slices.Contains(tables, r.Table) && slices.Contains(senders, r.Sender)
		})
	}}
}

func (w *IndexerWorld) WholeSubscription() *Subscription {
	return &Subscription{Request: "from=oldest", Events: func() []ledger.Entry { return w.Select(nil) }}
}

func (w *IndexerWorld) Enlarge() { w.most = 3 * largeStep / 2 }

func (w *IndexerWorld) Trim() {
	w.kept.advance(w.Final)
	must(w.t, w.Prune(w.t.Context(), w.kept.oldest))
}

func (*IndexerWorld) Maintenance(int) []string {
	return append(rewritingDDL("transfers", "sender"), "ALTER TABLE approvals ADD spare int DEFAULT 7", "CLUSTER approvals USING approvals_pkey", "ALTER TABLE approvals DROP spare")
}
