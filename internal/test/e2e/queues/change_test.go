package queues_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/migrations"
)

func positionsOf(held ledger.Ledger) (positions []int64) {
	for _, entry := range held.Entries {
		positions = append(positions, entry.Block)
	}
	return positions
}

// The small queue is full most of the time, so its filler reaches each change of filter long after it was made.
func TestChangeOfFilterHasAnExactPlace(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	servers := []*harness.Server{j.Serve(), j.Serve()}
	servers[0].Manage(201, "PUT", "/roomy?where.body=a", "")
	servers[0].Manage(201, "PUT", "/small?where.body=a&max_depth=5", "")
	var want []int64
	for round, filter := range []string{"a", "b", "a,c", "c", "a,b,c", "b"} {
		for _, name := range []string{"roomy", "small"} {
			servers[round%2].Manage(200, "PATCH", "/"+name+"?where.body="+filter, "")
		}
		for _, body := range "abcabc" {
			j.AddTo(string(body))
			if strings.ContainsRune(filter, body) {
				want = append(want, int64(j.Last))
			}
		}
	}
	_ = servers[0].End(syscall.SIGKILL)
	for _, name := range []string{"roomy", "small"} {
		if got := positionsOf(servers[1].Drain(name, len(want))); !slices.Equal(got, want) {
			t.Errorf("%s got %v, want %v", name, got, want)
		}
	}
}

func TestExchangeAddsAnAccountToFiftyThousand(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	must(t, migrations.Up(t.Context(), c.DB.Pool, migrations.Queues))
	c.Pay(1)
	c.Finalise()
	s := c.Serve(harness.WithQueues...)
	var names strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&names, "user%d\r\n", i)
	}
	list, url := filepath.Join(t.TempDir(), "accounts.txt"), s.Base()+"/_queue/deposits"
	command := func(verb, accounts string, flags ...string) string {
		must(t, os.WriteFile(list, []byte("\ufeff"+accounts), 0o600))
		return harness.MustRun(t, append([]string{"queue", verb, url, "--token", harness.QueueToken, "--list", "accounts=" + list}, flags...)...)
	}
	deposit := func() {
		must(t, c.Commit(t.Context(), sim.Block{sim.Transfer("alice", "newcomer", "1 WAX", ""), sim.Transfer("alice", "user7", "1 WAX", "")}))
		c.Finalise()
	}
	command("create", names.String())
	deposit()
	if status := command("update", names.String()+"Newcomer"); gjson.Get(status, "filter.accounts.#").Int() != 50_001 {
		t.Fatalf("the status is %.300s", status)
	}
	deposit()
	command("create", "newcomer\n"+names.String(), "--exist-ok")

	drained := s.Drain("deposits", 3)
	must(t, drained.Differs(c.From(0)[2:]))
	if listed := s.Manage(200, "GET", "", ""); len(listed) > 1000 {
		t.Errorf("the list of queues has %d bytes", len(listed))
	}
	must(t, os.WriteFile(list, nil, 0o600))
	harness.MustFail(t, "the list is empty", "queue", "update", url, "--token", harness.QueueToken, "--list", "accounts="+list)
}

func TestQueueIsResumedAfterALossAndMendedAfterARename(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	url := s.Base() + "/_queue/work"
	s.Manage(201, "PUT", "/work?where.body=a", "")
	s.Manage(409, "POST", "/work/resume?from=now", "")
	j.AddTo("a")
	j.DB.Do("TRUNCATE jobs")
	j.AddTo("ab")
	s.AwaitQueue("work", "has lost its position", func(q client.QueueStatus) bool { return q.Error != nil && !q.Stalled })
	s.Manage(400, "POST", "/work/resume", "")
	s.Manage(400, "POST", "/work/resume?from=now&where.body=b", "")
	s.Manage(200, "PATCH", "/work?where.body=a,b", "")
	harness.MustRun(t, "queue", "resume", url+"?from=oldest", "--token", harness.QueueToken)
	s.AwaitDepth("work", 3)

	j.DB.Do("ALTER TABLE jobs RENAME body TO kind")
	j.AddTo("cb")
	harness.MustRun(t, "queue", "update", url+"?where.kind=b", "--unset", "where.body", "--token", harness.QueueToken)
	if got := positionsOf(s.Drain("work", 4)); !slices.Equal(got, []int64{1, 2, 3, 5}) {
		t.Errorf("the queue got %v", got)
	}
}

func TestExchangeEditsNinetyFiveThousandAddresses(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	address := func(i int) string { return fmt.Sprintf("0x%040x", i) }
	var addresses strings.Builder
	for i := range 95_000 {
		addresses.WriteString(address(i) + "\n")
	}
	list := filepath.Join(t.TempDir(), "addresses.txt")
	must(t, os.WriteFile(list, []byte("# Deposit addresses\n"+addresses.String()), 0o600))
	queue := func(verb string, flags ...string) string {
		return harness.MustRun(t, append([]string{"queue", verb, s.Base() + "/_queue/deposits", "--token", harness.QueueToken}, flags...)...)
	}
	deposit := func(to ...int) {
		for _, i := range to {
			j.Last++
			j.DB.Do("INSERT INTO jobs VALUES ($1, $2)", j.Last, address(i))
		}
	}

	queue("create", "--list", "where.body="+list)
	deposit(7, 95_000)
	if status := queue("update", "--add", "where.body="+address(95_000), "--remove", "where.body="+address(7)); len(status) > 1000 {
		t.Errorf("the answer has %d bytes", len(status))
	}
	s.Manage(200, "PATCH", "/deposits", `{"add":{"where.body":["`+address(95_001)+`"]}}`)
	deposit(7, 95_000, 95_001)
	if got := positionsOf(s.Drain("deposits", 3)); !slices.Equal(got, []int64{1, 4, 5}) {
		t.Errorf("the queue got %v", got)
	}
	for _, bad := range []string{`{"add":["x"]}`, `{"add":{"where.body":[]}}`, `{"remove":{"where.body":null}}`, `{"add":{"where.body":["x"]},"ops":["insert"]}`} {
		s.Manage(400, "PATCH", "/deposits", bad)
	}
}

func TestCommandThatALostQueuePrintsResumesIt(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	url := s.Base() + "/_queue/work"
	s.Manage(201, "PUT", "/work?tables=jobs", "")
	j.Add(3)
	j.DB.Do("TRUNCATE jobs")
	j.Add(2)
	printed := regexp.MustCompile(`pgfeed queue resume '([^']+)'`)
	command := printed.FindStringSubmatch(harness.MustFail(t, "pgfeed queue resume", "queue", "watch", url, "--token", harness.QueueToken))
	if listed := printed.FindString(harness.MustRun(t, "queue", "list", url, "--token", harness.QueueToken)); command == nil || listed != command[0] {
		t.Fatalf("the worker is told %q, and the list has %q", command, listed)
	}
	harness.MustRun(t, "queue", "resume", command[1], "--token", harness.QueueToken)
	if got := positionsOf(s.Drain("work", 2)); !slices.Equal(got, []int64{4, 5}) {
		t.Errorf("the queue got %v", got)
	}
}

func TestParkedItemsAreDiscardedOnlyByNameOrWithAll(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work?max_attempts=1", "")
	j.Add(3)
	s.AwaitDepth("work", 3)
	w := s.Watch("work")
	w.Tell("nack", w.Pull(3).Want("1/1 2/1 3/1"))
	s.AwaitQueue("work", "has parked them", func(q client.QueueStatus) bool { return q.Parked == 3 })
	discard := []string{"queue", "discard", s.Base() + "/_queue/work", "--token", harness.QueueToken}
	harness.MustFail(t, "--all", discard...)
	s.Manage(400, "DELETE", "/work/parked", "")
	if got := harness.MustRun(t, append(discard, "2")...) + harness.MustRun(t, append(discard, "--all")...); got != "discarded 1\ndiscarded 2\n" {
		t.Errorf("it printed %q", got)
	}
}
