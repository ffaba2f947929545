package indexer_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

// integrate has a third integration catch up, with one row of transfers.
func (c *chain) integrate(block int64) {
	c.db.Do(fmt.Sprintf(`INSERT INTO shovel.task_updates SELECT 'mainnet', 'new_token', generate_series(%d - 9, %[1]d);
		INSERT INTO transfers (id, block_number, tx_index, log_index, recipient, ig_name) VALUES ('late', %d, 9, 9, 'erin', 'new_token')`, c.Head, block))
}

func (c *chain) withNewToken() reader.Source {
	return open(c.t, c.db.Pool, strings.Replace(c.Style.File(), "approvals]", "new_token, approvals]", 1), indexer.Options{})
}

func (c *chain) wantRefusal(source reader.Source, class reader.Class, mentions string) {
	c.t.Helper()
	_, fromStatus := source.Status(c.t.Context())
	_, fromStream := readertest.Open(c.t, source, "from=oldest")
	for _, err := range []error{fromStatus, fromStream} {
		if wantError(c.t, err, reader.CodeUnavailable, mentions); reader.Classify(err) != class {
			c.t.Errorf("%v is of the class %d", err, reader.Classify(err))
		}
	}
}

func TestLateIntegrationIsToldToThoseWhoseRowsItHas(t *testing.T) {
	t.Parallel()
	for _, block := range []int64{1003, 1050} {
		t.Run(fmt.Sprint("in block ", block), func(t *testing.T) {
			t.Parallel()
			c := newChain(t, sim.Shovel)
			c.write(strings.Repeat("x", 60))
			all, others := c.subscribe("from=oldest").Drain(), []*client{c.subscribe("from=oldest&where.recipient=bob").Drain(), c.subscribe("tables=approvals").Drain()}
			c.integrate(block)
			c.wantRefusal(c.anotherInstance(), reader.Blocked, "integration new_token writes public.transfers and is not listed")
			all.Source = c.withNewToken()
			wantChangeFrom(t, all.Reconnect(), "has rows before the cursor", block, false)
			for _, holder := range others {
				holder.Source = all.Source
				holder.Resume().Resume().WantForks()
			}
		})
	}
}

func TestIntegrationWithoutOldRowsEndsNobody(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Shovel)
	c.write(strings.Repeat("x", 60))
	holder := c.subscribe("from=oldest&irreversible=true").Drain()
	holder.Source = c.withNewToken()
	c.wantRefusal(holder.Source, reader.Transient, "integration new_token has written no block of the source mainnet")
	c.db.Do("INSERT INTO shovel.task_updates VALUES ('mainnet', 'new_token', 1000)")
	if holder.Resume().State != driver.Ahead {
		t.Errorf("while it catches up, the state is %v", holder.State)
	}
	c.write("......")
	c.db.Do("INSERT INTO shovel.task_updates SELECT 'mainnet', 'new_token', generate_series(1001, 1065)")
	c.wantAll(holder.Drain())
}

func TestRunningStreamStallsAtAnUnlistedIntegration(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Shovel)
	c.write(twentyBlocks)
	c.db.Do("INSERT INTO shovel.task_updates VALUES ('mainnet', 'of_another_table', 1019)")
	holder := c.subscribe("from=oldest").Drain()
	c.integrate(1020)
	pgtest.Eventually(t, "it shows", func() bool { return holder.TryDrain() != nil })
	wantError(t, holder.TryDrain(), reader.CodeUnavailable, "new_token")
}

func TestShovelThatCanKeepOrphansIsRefused(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ change, remedy string }{
		"without hashes":           {"UPDATE shovel.task_updates SET hash = NULL", "add block_time"},
		"with empty ones":          {"UPDATE shovel.task_updates SET hash = '' WHERE num = 1016", "add block_time"},
		"with a batch":             {"DELETE FROM shovel.task_updates WHERE num = 1016", "batch_size to 1"},
		"with an earlier batch":    {"UPDATE shovel.task_updates SET src_num = num; DELETE FROM shovel.task_updates WHERE num = 1009", "batch_size to 1"},
		"with batches of the past": {"UPDATE shovel.task_updates SET src_num = 5000; DELETE FROM shovel.task_updates WHERE num % 2 = 0", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newChain(t, sim.Shovel)
			c.write(twentyBlocks)
			if c.db.Do(test.change); test.remedy == "" {
				c.wantAll(c.subscribe("from=oldest").Drain())
			} else {
				c.wantRefusal(c.source, reader.Blocked, test.remedy)
			}
		})
	}
}

func TestRowsOfAnotherChainStayOutWithoutAWhere(t *testing.T) {
	t.Parallel()
	for style, column := range map[sim.Style]string{sim.Shovel: "src_name", sim.Rindexer: "network"} {
		c := newChain(t, style)
		c.write(twentyBlocks)
		c.db.Do("INSERT INTO transfers (id, block_number, tx_index, log_index, " + column + ") VALUES ('elsewhere', 1005, 9, 9, 'base')")
		c.wantAll(c.subscribe("from=oldest").Drain())
	}
}

func TestEnvioThatKeepsOrphansIsRefused(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Envio)
	c.db.Do(`UPDATE envio_info SET config = '{"rollbackOnReorg":false}'`)
	c.wantRefusal(c.source, reader.Blocked, "rollback_on_reorg")
}

func TestHeadTimeIsRealOrUnknown(t *testing.T) {
	t.Parallel()
	const unknown = -1
	for name, test := range map[string]struct {
		style        sim.Style
		change, keys string
		hoursOld     int
	}{
		"a Shovel that is stuck":       {sim.Shovel, "UPDATE shovel.task_updates SET insert_at = now() - interval '2h', src_num = 2000", "", 2},
		"a Shovel that keeps up":       {sim.Shovel, "UPDATE shovel.task_updates SET src_num = num", "", 0},
		"a Shovel that is catching up": {sim.Shovel, "UPDATE shovel.task_updates SET src_num = 2000", "", unknown},
		"Envio":                        {sim.Envio, "UPDATE envio_chains SET progress_block_time = now() - interval '3h'", "", 3},
		"Subsquid":                     {sim.Subsquid, "SELECT", "", unknown},
		"a query beside a preset":      {sim.Ponder, "SELECT", "head_time: SELECT now() - interval '5h' WHERE head = 1019", 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newChain(t, test.style)
			c.write(twentyBlocks)
			c.db.Do(test.change)
			status, err := open(t, c.db.Pool, c.Style.File()+test.keys, indexer.Options{}).Status(t.Context())
			if err != nil || status.HeadTime.IsZero() != (test.hoursOld == unknown) || test.hoursOld != unknown && int(time.Since(status.HeadTime).Hours()) != test.hoursOld {
				t.Errorf("the status is %+v, with %v", status, err)
			}
		})
	}
}

func TestRindexersProgressIsFoundByItsTablesNames(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(`CREATE SCHEMA shop_usdc; CREATE TABLE shop_usdc.transfer (block_number numeric, log_index varchar(78)); CREATE TABLE shop_usdc.approval (LIKE shop_usdc.transfer);
		CREATE SCHEMA rindexer_internal;
		CREATE TABLE rindexer_internal.shop_usdc_transfer (network, last_synced_block) AS VALUES ('base', 90.0), ('ethereum', 5);
		CREATE TABLE rindexer_internal.shop_usdc_approval (network, last_synced_block) AS VALUES ('base', 80.0)`)
	source := open(t, db.Pool, `{preset: rindexer, network: base, depth: 10, oldest: never, tables: [
		{name: shop_usdc.transfer, block: block_number, order: log_index}, {name: shop_usdc.approval, block: block_number, order: log_index}]}`, indexer.Options{})
	if status, err := source.Status(t.Context()); err != nil || status.Head != 80 || status.Final != 70 || len(source.Traits().MoreCommitTables) != 1 {
		t.Errorf("the status is %+v, with %v", status, err)
	}
}
