package e2e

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
	j := newJobs(t)
	servers := []*server{j.serve(), j.serve()}
	servers[0].manage(201, "PUT", "/roomy?where.body=a", "")
	servers[0].manage(201, "PUT", "/small?where.body=a&max_depth=5", "")
	var want []int64
	for round, filter := range []string{"a", "b", "a,c", "c", "a,b,c", "b"} {
		for _, name := range []string{"roomy", "small"} {
			servers[round%2].manage(200, "PATCH", "/"+name+"?where.body="+filter, "")
		}
		for _, body := range "abcabc" {
			j.addTo(string(body))
			if strings.ContainsRune(filter, body) {
				want = append(want, int64(j.last))
			}
		}
	}
	_ = servers[0].End(syscall.SIGKILL)
	for _, name := range []string{"roomy", "small"} {
		if got := positionsOf(servers[1].drain(name, len(want))); !slices.Equal(got, want) {
			t.Errorf("%s got %v, want %v", name, got, want)
		}
	}
}

func TestExchangeAddsAnAccountToFiftyThousand(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	must(t, migrations.Up(t.Context(), c.db.Pool, migrations.Queues))
	c.pay(1)
	c.finalise()
	s := c.serve(withQueues...)
	var names strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&names, "user%d\r\n", i)
	}
	list, url := filepath.Join(t.TempDir(), "accounts.txt"), s.base()+"/_queue/deposits"
	command := func(verb, accounts string, flags ...string) string {
		must(t, os.WriteFile(list, []byte("\ufeff"+accounts), 0o600))
		return mustRun(t, append([]string{"queue", verb, url, "--token", queueToken, "--list", "accounts=" + list}, flags...)...)
	}
	deposit := func() {
		must(t, c.Commit(t.Context(), sim.Block{sim.Transfer("alice", "newcomer", "1 WAX", ""), sim.Transfer("alice", "user7", "1 WAX", "")}))
		c.finalise()
	}
	command("create", names.String())
	deposit()
	if status := command("update", names.String()+"Newcomer"); gjson.Get(status, "filter.accounts.#").Int() != 50_001 {
		t.Fatalf("the status is %.300s", status)
	}
	deposit()
	command("create", "newcomer\n"+names.String(), "--exist-ok")

	drained := s.drain("deposits", 3)
	must(t, drained.Differs(c.from(0)[2:]))
	if listed := s.manage(200, "GET", "", ""); len(listed) > 1000 {
		t.Errorf("the list of queues has %d bytes", len(listed))
	}
	must(t, os.WriteFile(list, nil, 0o600))
	mustFail(t, "the list is empty", "queue", "update", url, "--token", queueToken, "--list", "accounts="+list)
}

func TestQueueSaysWhetherItIsAsAsked(t *testing.T) {
	t.Parallel()
	s := newJobs(t).serve()
	s.manage(201, "PUT", "/work?tables=JOBS&where.ID=007&include=OLD&from=oldest&backoff=1s..60s", "")
	if filter := gjson.Get(s.manage(200, "GET", "/work", ""), "filter").Raw; filter != `{"include":["old"],"tables":["public.jobs"],"where.id":["7"]}` {
		t.Errorf("the filter is %s", filter)
	}
	const same = "tables=public.jobs&where.id=7&include=old&backoff=1s..1m"
	for request, want := range map[string]bool{
		same: true, same + "&after_seq=99&generation=gone": true, same + "&ack_timeout=30s": true,
		same + "&ops=insert": false, same + "&max_attempts=1": false, "tables=jobs&where.id=7&backoff=1s..1m": false, "tables=nothing": false,
	} {
		if got := gjson.Get(s.manage(409, "PUT", "/work?"+request, ""), "same").Bool(); got != want {
			t.Errorf("%s is the same: %t", request, got)
		}
	}

	status := s.manage(200, "PATCH", "/work?max_attempts=3", `{"where.id":null,"backoff":null,"ops":["insert"]}`)
	if got := gjson.Get(status, "[filter,backoff,max_attempts]").Raw; got != `[{"include":["old"],"ops":["insert"],"tables":["public.jobs"]},"",3]` {
		t.Errorf("the status has %s", got)
	}
	for _, bad := range []string{`{"from":"oldest"}`, `{"tables":[]}`, `{"tabels":null}`, `{"where.id":"x"}`, `{"include":"commits"}`, `{"end_at":1}`, `{"max_depth":0}`} {
		s.manage(400, "PATCH", "/work", bad)
	}
	s.manage(404, "PATCH", "/nothing?max_attempts=1", "")
}

func TestChangedSettingsReachWatchersOnEveryInstance(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s, other := j.serve(), j.serve()
	s.manage(201, "PUT", "/work", "")
	w, rival := other.watch("work"), s.watch("work")
	s.manage(200, "PATCH", "/work?max_attempts=1&ack_timeout=100ms", "")
	j.add(1)
	w.pull(1).want("1/1")
	s.awaitParked("1: its lease ran out")

	s.manage(200, "PATCH", "/work?exclusive=true&ack_timeout=1m", "")
	w.expect("unavailable")
	rival.expect("unavailable")
	j.add(2)
	w = s.watch("work")
	w.pull(1).want("2/1")
	w.wantNothing()
	s.manage(200, "PATCH", "/work?exclusive=false", "")
	other.watch("work").pull(1).want("3/1")
}

func TestLongerLeaseKeepsASilentWatcher(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := serve(t, "table", j.db.URL, append(withQueues, "--public", "--stall-timeout", "1s")...)
	s.manage(201, "PUT", "/work?ack_timeout=1s", "")
	s.manage(201, "PUT", "/other?ack_timeout=3s", "")
	j.add(1)
	s.awaitDepth("work", 1)
	w := s.watch("work")
	s.manage(200, "PATCH", "/work?ack_timeout=1m", "")
	held := w.pull(1).want("1/1")

	// This one falls silent later, and may be so for longer than the first could before the change.
	s.watch("other").pull(1).want("1/1")
	j.awaitCount("the other watcher is dropped", 0, "SELECT count(*) FROM pgfeed.queue_watchers JOIN pgfeed.queues ON id = queue WHERE name = 'other'")
	w.ack(held)
}

func TestQueueIsResumedAfterALossAndMendedAfterARename(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	url := s.base() + "/_queue/work"
	s.manage(201, "PUT", "/work?where.body=a", "")
	s.manage(409, "POST", "/work/resume?from=now", "")
	j.addTo("a")
	j.db.Do("TRUNCATE jobs")
	j.addTo("ab")
	s.awaitQueue("work", "has lost its position", func(q client.QueueStatus) bool { return q.Error != nil && !q.Stalled })
	s.manage(400, "POST", "/work/resume", "")
	s.manage(400, "POST", "/work/resume?from=now&where.body=b", "")
	s.manage(200, "PATCH", "/work?where.body=a,b", "")
	mustRun(t, "queue", "resume", url+"?from=oldest", "--token", queueToken)
	s.awaitDepth("work", 3)

	j.db.Do("ALTER TABLE jobs RENAME body TO kind")
	j.addTo("cb")
	mustRun(t, "queue", "update", url+"?where.kind=b", "--unset", "where.body", "--token", queueToken)
	if got := positionsOf(s.drain("work", 4)); !slices.Equal(got, []int64{1, 2, 3, 5}) {
		t.Errorf("the queue got %v", got)
	}
}

func TestQueueThatIsBehindKeepsItsBacklogThroughAChange(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ sql, change string }{
		"of table and group": {"INSERT INTO accounts VALUES (1, 'a')", `{"tables":["accounts"],"where.body":null,"group_by":"owner"}`},
		"after a rename":     {"ALTER TABLE jobs ADD note text; ALTER TABLE jobs RENAME body TO kind", `{"where.body":null,"where.kind":["a"]}`},
		"after a drop":       {"ALTER TABLE jobs DROP body", `{"where.body":null}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJobs(t)
			j.db.Do("CREATE TABLE accounts (id int PRIMARY KEY, owner text); ALTER TABLE jobs ALTER body TYPE varchar(9)")
			mustRun(t, "track", "--database-url", j.db.URL, "accounts")
			s := j.serve()
			s.manage(201, "PUT", "/work?tables=jobs&where.body=a&max_depth=2", "")
			j.addTo("aabaaba")
			s.awaitDepth("work", 2)
			j.db.Do(test.sql)
			s.manage(400, "PATCH", "/work", `{"where.bodi":null}`)
			s.manage(200, "PATCH", "/work", test.change)
			if got := positionsOf(s.drain("work", 5)); !slices.Equal(got, []int64{1, 2, 4, 5, 7}) {
				t.Errorf("the queue got %v", got)
			}
		})
	}
}

func TestQueueStallsWhereTheColumnOfItsGroupsIsRenamed(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work?group_by=where.body", "")
	j.db.Do("INSERT INTO jobs VALUES (1, 'a'), (2, NULL); ALTER TABLE jobs RENAME body TO kind; UPDATE jobs SET kind = 'a' WHERE id = 1")
	s.awaitQueue("work", "is stalled", func(q client.QueueStatus) bool { return q.Stalled && strings.Contains(q.Error.Message, "group_by") })
	w := s.watch("work")
	w.ack(w.pull(9).want("1/1 2/1"))
	s.manage(200, "PATCH", "/work?group_by=kind", "")
	if items := w.pull(9).expect("items").Items; len(items) != 1 || items[0].Group != "a" {
		t.Errorf("the queue went on with %+v", items)
	}
}

func TestExchangeEditsNinetyFiveThousandAddresses(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	address := func(i int) string { return fmt.Sprintf("0x%040x", i) }
	var addresses strings.Builder
	for i := range 95_000 {
		addresses.WriteString(address(i) + "\n")
	}
	list := filepath.Join(t.TempDir(), "addresses.txt")
	must(t, os.WriteFile(list, []byte("# Deposit addresses\n"+addresses.String()), 0o600))
	queue := func(verb string, flags ...string) string {
		return mustRun(t, append([]string{"queue", verb, s.base() + "/_queue/deposits", "--token", queueToken}, flags...)...)
	}
	deposit := func(to ...int) {
		for _, i := range to {
			j.last++
			j.db.Do("INSERT INTO jobs VALUES ($1, $2)", j.last, address(i))
		}
	}

	queue("create", "--list", "where.body="+list)
	deposit(7, 95_000)
	if status := queue("update", "--add", "where.body="+address(95_000), "--remove", "where.body="+address(7)); len(status) > 1000 {
		t.Errorf("the answer has %d bytes", len(status))
	}
	s.manage(200, "PATCH", "/deposits", `{"add":{"where.body":["`+address(95_001)+`"]}}`)
	deposit(7, 95_000, 95_001)
	if got := positionsOf(s.drain("deposits", 3)); !slices.Equal(got, []int64{1, 4, 5}) {
		t.Errorf("the queue got %v", got)
	}
	for _, bad := range []string{`{"add":["x"]}`, `{"add":{"where.body":[]}}`, `{"remove":{"where.body":null}}`, `{"add":{"where.body":["x"]},"ops":["insert"]}`} {
		s.manage(400, "PATCH", "/deposits", bad)
	}
}

func TestCommandThatALostQueuePrintsResumesIt(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	url := s.base() + "/_queue/work"
	s.manage(201, "PUT", "/work?tables=jobs", "")
	j.add(3)
	j.db.Do("TRUNCATE jobs")
	j.add(2)
	printed := regexp.MustCompile(`pgfeed queue resume '([^']+)'`)
	command := printed.FindStringSubmatch(mustFail(t, "pgfeed queue resume", "queue", "watch", url, "--token", queueToken))
	if listed := printed.FindString(mustRun(t, "queue", "list", url, "--token", queueToken)); command == nil || listed != command[0] {
		t.Fatalf("the worker is told %q, and the list has %q", command, listed)
	}
	mustRun(t, "queue", "resume", command[1], "--token", queueToken)
	if got := positionsOf(s.drain("work", 2)); !slices.Equal(got, []int64{4, 5}) {
		t.Errorf("the queue got %v", got)
	}
}

func TestParkedItemsAreDiscardedOnlyByNameOrWithAll(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work?max_attempts=1", "")
	j.add(3)
	s.awaitDepth("work", 3)
	w := s.watch("work")
	w.tell("nack", w.pull(3).want("1/1 2/1 3/1"))
	s.awaitQueue("work", "has parked them", func(q client.QueueStatus) bool { return q.Parked == 3 })
	discard := []string{"queue", "discard", s.base() + "/_queue/work", "--token", queueToken}
	mustFail(t, "--all", discard...)
	s.manage(400, "DELETE", "/work/parked", "")
	if got := mustRun(t, append(discard, "2")...) + mustRun(t, append(discard, "--all")...); got != "discarded 1\ndiscarded 2\n" {
		t.Errorf("it printed %q", got)
	}
}
