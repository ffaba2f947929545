package indexers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// realDepth is how many blocks make one final, where that can be set. No reorg is as deep.
const realDepth = 10

// realIndexer says how to run an indexer that writes a row for each log of some tills.
type realIndexer struct {
	command func(*rig) *exec.Cmd
	// reset makes its next run begin at the first block.
	reset func(*rig)
	// file is pgfeed's.
	file func(*rig) string
	// headSQL finds the last block that it has indexed for all tills.
	headSQL func(*rig) string
	// live, if set, is what it prints once it can take a reorg.
	live string
	// idsSQL lists the ids of its rows, in the chain's order.
	idsSQL string
	// table is as pgfeed names it, and hexPrefix begins each id.
	table, hexPrefix string
	// backfills says that it takes another till without a reindex.
	backfills bool
}

// rig is a real indexer between a chain and a database.
type rig struct {
	realIndexer
	t     *testing.T
	db    *pgtest.Database
	chain *anvil
	// tills are those that the indexer is configured with.
	tills   []string
	path    string
	process *launch.Process
	starts  int
}

// integrationOf names what indexes one till, in an indexer that backfills.
func integrationOf(till string) string { return "till_" + till[len(till)-4:] }

func needRealIndexers(t *testing.T) {
	if os.Getenv("PGFEED_TEST_INDEXERS") == "" {
		t.Skip("set PGFEED_TEST_INDEXERS=1, with Node.js 22 and `npm ci` in the folders of testdata/indexers")
	}
}

func fixture(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("..", "testdata", "indexers", name))
	must(t, err)
	return path
}

// installed returns a fixture's folder, which must have its packages.
func installed(t *testing.T, name string) string {
	if _, err := os.Stat(filepath.Join(fixture(t, name), "node_modules")); err != nil {
		t.Fatalf("run `npm ci` in testdata/indexers/%s", name)
	}
	return fixture(t, name)
}

// newRig makes a chain with some history. The old till has logs only in its first blocks, far below any cursor.
func newRig(t *testing.T, random *rand.Rand, indexer realIndexer) *rig {
	r := &rig{
		realIndexer: indexer, t: t, db: pgtest.New(t), chain: startAnvil(t, random),
		tills: []string{firstTill}, path: filepath.Join(t.TempDir(), "indexer.yaml"),
	}
	r.chain.open = []string{firstTill, oldTill}
	r.chain.deposit()
	r.chain.mine(19)
	r.chain.open = []string{firstTill}
	r.chain.mine(50)
	r.writeFile()
	r.reset(r)
	return r
}

func (r *rig) writeFile() { must(r.t, os.WriteFile(r.path, []byte(r.file(r)), 0o600)) }

// node runs a script in a fixture's folder, with the settings that all fixtures read.
func (r *rig) node(folder string, env []string, args ...string) *exec.Cmd {
	tills, _ := json.Marshal(r.tills)
	command := exec.CommandContext(context.Background(), "node", append([]string{"--require", fixture(r.t, "loopback.cjs")}, args...)...)
	command.Dir = installed(r.t, folder)
	command.Env = slices.Concat(os.Environ(), env, []string{"ANVIL_URL=" + r.chain.url, "TILLS=" + string(tills), fmt.Sprint("DEPTH=", realDepth)})
	return command
}

func (r *rig) start() {
	process := harness.Background(r.t, r.command(r))
	r.process = process
	r.starts++
	r.t.Cleanup(func() {
		if output := process.Output(); r.t.Failed() && r.process == process {
			r.t.Logf("the end of the indexer's log:\n%s", output[max(0, len(output)-4000):])
		}
	})
}

// stop ends the indexer, and adds a block so that its old head cannot pass for that of its next run.
func (r *rig) stop(signal syscall.Signal) {
	_ = r.process.End(signal)
	r.chain.mine(1)
}

// await waits until the indexer has the chain's head. A reorg that races its fetch could leave it with other rows than the chain's.
func (r *rig) await() {
	r.t.Helper()
	want := r.chain.head()
	eventually(r.t, fmt.Sprint("the indexer has block ", want), func() bool {
		var head int64
		// Its tables may not exist yet.
		err := r.db.QueryRow(r.t.Context(), r.headSQL(r)).Scan(&head)
		return err == nil && head == want && strings.Contains(r.process.Output(), r.live)
	})
}

// entries returns the chain's logs for payees that have the prefix, as a client should hold them.
func (r *rig) entries(payee string) (entries []ledger.Entry) {
	seqs := map[int64]int64{}
	for _, log := range r.chain.logs(r.tills) {
		if strings.HasPrefix(log.payee, payee) {
			entries = append(entries, ledger.Entry{Block: log.block, Seq: seqs[log.block], ID: r.table + " " + r.hexPrefix + log.transaction[2:]})
		}
		seqs[log.block]++
	}
	return entries
}

// wantChainsRows keeps a fault of the indexer from being taken for one of pgfeed.
func (r *rig) wantChainsRows() {
	r.t.Helper()
	var ids, want []string
	must(r.t, r.db.QueryRow(r.t.Context(), "SELECT array("+r.idsSQL+")").Scan(&ids))
	for _, log := range r.chain.logs(r.tills) {
		want = append(want, r.hexPrefix+log.transaction[2:])
	}
	if !slices.Equal(ids, want) {
		orphans := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(want, id) })
		r.t.Fatalf("the indexer's own %d rows, of which %d are orphans, are not the chain's %d logs", len(ids), len(orphans), len(want))
	}
}

// args completes a command of pgfeed.
func (r *rig) args(command ...string) []string {
	return append(command, "--source", "indexer", "--indexer", r.path, "--database-url", r.db.URL)
}

func (r *rig) wantRefusal(remedy string) {
	r.t.Helper()
	harness.MustFail(r.t, remedy, r.args("doctor")...)
	harness.MustFail(r.t, remedy, r.args("serve", "--public", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")...)
}

func (r *rig) serve(flags ...string) *harness.Server {
	return harness.Serve(r.t, "indexer", r.db.URL, append(flags, "--indexer", r.path, "--public")...)
}

func awaitStallNaming(s *harness.Server, cause string) {
	s.T.Helper()
	eventually(s.T, "the server stalls, and names "+cause, func() bool {
		status, body := s.Get("/readyz")
		return status == http.StatusServiceUnavailable && strings.Contains(body, cause)
	})
}
