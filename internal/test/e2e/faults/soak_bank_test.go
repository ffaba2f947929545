package faults_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const (
	tellers, branches, walletsOfABranch, firstBalance = 4, 5, 6, 1000

	// A wallet's seen_by has its branch's tellers as of the commit that wrote it.
	bankSQL = `
		CREATE TABLE wallets (id int PRIMARY KEY, branch int, balance int, pin text DEFAULT 'hush', seen_by int[]);
		CREATE INDEX ON wallets (branch);
		CREATE TABLE postings (teller int, branch int, PRIMARY KEY (teller, branch));
		INSERT INTO wallets SELECT id, id / %[1]d, %[2]d FROM generate_series(0, %[3]d - 1) id;
		INSERT INTO postings SELECT teller, teller FROM generate_series(0, %[4]d - 1) teller`
	repostSQL = `
		WITH gone AS (DELETE FROM postings WHERE (teller, branch) = (%[1]d, %[2]d) RETURNING 1)
		INSERT INTO postings SELECT %[1]d, %[2]d WHERE NOT EXISTS (TABLE gone);`
	paySQL = `UPDATE wallets SET balance = balance + %d, seen_by = ARRAY(SELECT teller FROM postings WHERE postings.branch = wallets.branch) WHERE id = %d;`

	bankFile = `
feeds:
  - name: wax
    jwt-secret: ` + harness.SigningSecret + `
    history-rows: 8
    access:
      - table: wallets
        where: branch IN (SELECT branch FROM postings WHERE teller = :sub)
        columns: [id, branch, balance, seen_by]`
)

// bank is tables whose every transaction keeps each branch's sum, and tellers who see the branches that they are posted to.
// They keep mirrors in the JavaScript client, which start again and again while money moves, on two servers of their own.
type bank struct {
	*cluster
	random  *rand.Rand
	servers []*harness.Server
	bridge  harness.ClientBridge
	// isOpen says that money moves, and that mirrors start anew now and then.
	isOpen      atomic.Bool
	stopWriting func()
	copies      []*tellersCopy
	// mirrors counts the snapshots that became whole, and sums the states that were checked.
	mirrors, sums atomic.Int64
}

type tellersCopy struct {
	teller int
	latest atomic.Pointer[harness.MirrorState]
}

func newBank(c *cluster, random *rand.Rand) *bank {
	b := &bank{cluster: c, random: rand.New(rand.NewPCG(random.Uint64(), 0)), bridge: harness.NewClientBridge(c.t)}
	c.db.Do(fmt.Sprintf(bankSQL, walletsOfABranch, firstBalance, branches*walletsOfABranch, tellers))
	harness.Track(c.t, c.db, "wallets", "postings")
	c.db.Do(grantAll)
	config := harness.NewConfig(c.t, bankFile)
	for range 2 {
		b.servers = append(b.servers, harness.Serve(c.t, "table", c.feedURL, "--config", config.Path, "--query-timeout", "2s"))
	}
	for i := range 4 * tellers {
		held, own := &tellersCopy{teller: i % tellers}, rand.New(rand.NewPCG(random.Uint64(), 0))
		token := harness.SignClaims(c.t, object{"sub": fmt.Sprint(held.teller), "exp": time.Now().Add(24 * time.Hour).Unix()})
		b.copies = append(b.copies, held)
		pgtest.Run(c.t, func(ctx context.Context) (err error) {
			for err == nil {
				err = b.follow(ctx, held, b.servers[own.IntN(2)], token, 1+own.IntN(300))
			}
			if ctx.Err() == nil {
				c.t.Errorf("teller %d: %v", held.teller, err)
			}
			return nil
		})
	}
	return b
}

// follow checks some states of one mirror, and stays with it while the bank is closed.
func (b *bank) follow(ctx context.Context, held *tellersCopy, s *harness.Server, token string, states int) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	loop, err := b.bridge.Begin(ctx, "mirror", s.Base()+"?tables=wallets", object{"token": token, "transport": "websocket"})
	for ; err == nil && (states > 0 || !b.isOpen.Load()); states-- {
		var state harness.MirrorState
		if err = loop.Advance(&state); err == nil {
			err = checkBank(state, held.teller)
		}
		held.latest.Store(&state)
		if b.sums.Add(1); state.Rebuilt {
			b.mirrors.Add(1)
		}
	}
	return err
}

func checkBank(state harness.MirrorState, teller int) error {
	counts, sums := map[any]int{}, map[any]float64{}
	for id, wallet := range state.Rows {
		seenBy, _ := wallet["seen_by"].([]any)
		if _, hasPin := wallet["pin"]; hasPin || slices.Contains(state.Changed, id) && !slices.Contains(seenBy, any(float64(teller))) {
			return fmt.Errorf("it has been shown %v", wallet)
		}
		counts[wallet["branch"]]++
		sums[wallet["branch"]] += wallet["balance"].(float64)
	}
	for branch, sum := range sums {
		if counts[branch] != walletsOfABranch || sum != walletsOfABranch*firstBalance {
			return fmt.Errorf("branch %v has %v in %d wallets: %+v", branch, sum, counts[branch], state)
		}
	}
	return nil
}

func (b *bank) open() {
	b.isOpen.Store(true)
	b.stopWriting = pgtest.Run(b.t, func(ctx context.Context) error {
		for pace := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-pace {
			branch, amount, pair := b.random.IntN(branches), 1+b.random.IntN(100), b.random.Perm(walletsOfABranch)
			sql := fmt.Sprintf(paySQL, -amount, branch*walletsOfABranch+pair[0]) + fmt.Sprintf(paySQL, amount, branch*walletsOfABranch+pair[1])
			if b.random.IntN(20) == 0 {
				sql = fmt.Sprintf(repostSQL, b.random.IntN(tellers), branch) + sql
			}
			b.commit(ctx, sql)
		}
		return nil
	})
}

func (b *bank) commit(ctx context.Context, sql string) {
	b.writing.Lock()
	defer b.writing.Unlock()
	// A commit that was cut short could land after the final reading.
	if _, err := b.db.Exec(context.WithoutCancel(ctx), sql); err != nil {
		b.t.Error(err)
	}
}

func (b *bank) killServer() {
	_ = b.servers[0].End(syscall.SIGKILL)
	b.write()
	b.servers[0].Start()
}

// closeAndVerify waits until every mirror has its teller's wallets as they are.
func (b *bank) closeAndVerify() (mirrors, sums int64) {
	b.isOpen.Store(false)
	b.stopWriting()
	for _, held := range b.copies {
		var want map[string]float64
		must(b.t, b.db.QueryRow(b.t.Context(), "SELECT coalesce(json_object_agg(id, balance), '{}') FROM wallets JOIN postings USING (branch) WHERE teller = $1", held.teller).Scan(&want))
		eventually(b.t, fmt.Sprintf("teller %d has %v", held.teller, want), func() bool {
			state := held.latest.Load()
			return state != nil && maps.EqualFunc(state.Rows, want, func(wallet object, balance float64) bool { return wallet["balance"] == balance })
		})
	}
	return b.mirrors.Load(), b.sums.Load()
}
