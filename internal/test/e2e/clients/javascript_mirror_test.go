package clients_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Each branch's balances add up to zero after every transaction. An account that changes branch leaves its balance behind.
const branches = `
	CREATE TABLE accounts (id int PRIMARY KEY, branch text NOT NULL, balance int NOT NULL);
	CREATE PROCEDURE open_accounts() LANGUAGE sql AS $$
		INSERT INTO accounts SELECT id, (ARRAY[' north, "old"', 'north'])[1 + id % 2], 0 FROM generate_series(0, 39) id $$;
	CREATE PROCEDURE transfer(payer int, amount int, moves bool) LANGUAGE sql AS $$
		UPDATE accounts a SET balance = a.balance + CASE WHEN moves THEN p.balance ELSE amount END
		FROM accounts p WHERE p.id = payer AND a.id < 2 AND a.branch = p.branch;
		UPDATE accounts SET balance = CASE WHEN moves THEN 0 ELSE balance - amount END,
			branch = CASE WHEN moves THEN (SELECT branch FROM accounts o WHERE o.id < 2 AND o.branch <> accounts.branch) ELSE branch END
		WHERE id = payer $$;
	CALL open_accounts()`

func TestJavaScriptMirrorIsAlwaysWhole(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		db := pgtest.New(t)
		db.Do(branches)
		harness.MustRun(t, "track", "accounts", "--database-url", db.URL)
		s, clients := harness.Serve(t, "table", db.URL, harness.SmallLimits...), harness.NewClientBridge(t)
		link := pgtest.NewLink(t, s.Address)
		const branch = ` north, "old"`
		mirrors := map[string]*auditedMirror{
			"true":                      audit(t, clients, link.Address, object{"tables": "accounts"}),
			"branch = '" + branch + "'": audit(t, clients, link.Address, object{"where.branch": branch}),
		}
		write := func() {
			for range 15 {
				db.Do("CALL transfer($1, $2, $3)", 2+random.IntN(38), 1+random.IntN(50), random.IntN(3) == 0)
			}
		}

		for _, trouble := range []struct {
			name     string
			rebuilds bool
			cause    func()
		}{
			{"the start", true, func() {}},
			{"a restart", false, func() { s.Restart(syscall.SIGKILL) }},
			{"a truncation", true, func() { db.Do("TRUNCATE accounts; CALL open_accounts()") }},
			{"a new column", true, func() { db.Do("ALTER TABLE accounts ADD currency text DEFAULT 'EUR'") }},
			{"a reset", true, func() { harness.MustRun(t, "reset", "--database-url", db.URL) }},
			{"pruned history", true, func() {
				link.Sever()
				write()
				write()
				s.Get("/wax/events") // This numbers what has been written.
				db.Do("SELECT pgfeed.prune_changes(1000000, '0')")
				link.Mend()
			}},
		} {
			trouble.cause()
			write()
			for condition, m := range mirrors {
				var want map[string]object
				must(t, db.QueryRow(t.Context(), "SELECT json_object_agg(id, a) FROM accounts a WHERE "+condition).Scan(&want))
				eventually(t, fmt.Sprintf("the mirror where %s has outlasted %s", condition, trouble.name), func() bool {
					return t.Failed() || reflect.DeepEqual(m.last.Load().Rows, want) && (!trouble.rebuilds || m.rebuilt.Load())
				})
				if m.rebuilt.Swap(false) && !trouble.rebuilds {
					t.Errorf("the mirror where %s took a snapshot after %s", condition, trouble.name)
				}
			}
		}
	})
}

// auditedMirror fails the test if its balances ever do not add up to zero.
type auditedMirror struct {
	last    atomic.Pointer[harness.MirrorState]
	rebuilt atomic.Bool
}

func audit(t *testing.T, clients harness.ClientBridge, address string, request object) *auditedMirror {
	m := &auditedMirror{}
	m.last.Store(&harness.MirrorState{})
	pgtest.Run(t, func(ctx context.Context) error {
		loop, err := clients.Begin(ctx, "mirror", address+"/wax", object{"request": request, "silenceMs": 2000})
		for err == nil {
			var held harness.MirrorState
			if err = loop.Advance(&held); err != nil {
				break
			}
			sum := 0.0
			for _, row := range held.Rows {
				sum += row["balance"].(float64)
			}
			if sum != 0 {
				rows, _ := json.Marshal(held.Rows)
				t.Errorf("the balances add up to %v in %s", sum, strings.ReplaceAll(string(rows), `"`, ""))
			}
			if held.Rebuilt {
				m.rebuilt.Store(true)
			}
			m.last.Store(&held)
		}
		if ctx.Err() == nil {
			t.Errorf("the mirror of %v failed: %v", request, err)
		}
		return nil
	})
	return m
}
