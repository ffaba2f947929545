package queues_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// ledgerFeed writes numbered rows to one database, and checks them as its webhook gets them.
type ledgerFeed struct {
	t  *testing.T
	db *pgtest.Database

	// writing is held across a commit, and by whoever needs none to happen.
	writing sync.Mutex
	last    int

	mu     sync.Mutex
	random *rand.Rand
	// due has each account's rows that have yet to be taken, in order.
	due map[int][]int
	// taken has the event's id of each row.
	taken map[int]string
}

// write adds rows of a kind in one transaction.
func (f *ledgerFeed) write(kind string, areWanted bool) {
	f.writing.Lock()
	defer f.writing.Unlock()
	var ids, accounts []int
	f.mu.Lock()
	for range 1 + f.random.IntN(8) {
		f.last++
		account := f.random.IntN(12)
		if ids, accounts = append(ids, f.last), append(accounts, account); areWanted {
			f.due[account] = append(f.due[account], f.last)
		}
	}
	f.mu.Unlock()
	if _, err := f.db.Exec(context.Background(), "INSERT INTO entries SELECT *, $3 FROM unnest($1::int[], $2::int[])", ids, accounts, kind); err != nil {
		f.t.Error(err)
	}
}

func (f *ledgerFeed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var items []struct {
		EventID string `json:"event_id"`
		Data    struct{ ID, Account int }
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	} else if body[0] != '[' {
		body = []byte("[" + string(body) + "]")
	}
	if err := json.Unmarshal(body, &items); err != nil || r.Header.Get("X-Key") != "hush" {
		f.t.Errorf("got %s with the key %q: %v", body, r.Header.Get("X-Key"), err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.random.IntN(50) == 0 {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	for _, item := range items {
		row, due := item.Data, f.due[item.Data.Account]
		switch earlier, isRepeat := f.taken[row.ID]; {
		case isRepeat && earlier != item.EventID:
			f.t.Errorf("row %d of %s came with two ids", row.ID, r.URL.Path)
		case isRepeat:
		case len(due) == 0 || due[0] != row.ID:
			f.t.Errorf("row %d of %s came while its account was due %v", row.ID, r.URL.Path, due)
		default:
			f.due[row.Account], f.taken[row.ID] = due[1:], item.EventID
		}
	}
}

func (f *ledgerFeed) counts() (taken, due int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, rows := range f.due {
		due += len(rows)
	}
	return len(f.taken), due
}

func awaitProgress(t *testing.T, feeds ...*ledgerFeed) {
	for _, f := range feeds {
		before, _ := f.counts()
		eventually(t, "rows arrive", func() bool {
			taken, _ := f.counts()
			return taken > before+30
		})
	}
}

const ledgerFile = `
x-forward: &forward {header: "X-Key: hush", timeout: 5s}
source: table
public: true
feeds:
  - {name: a, database-url: '%[1]s', tables: entries, queues: {name: q, request: "%[5]s", forward: {<<: *forward, to: "%[4]s/a"}}}
  - {name: b, database-url: '%[2]s', tables: entries, queues: {name: q, request: "%[5]s", forward: {<<: *forward, to: "%[4]s/b", batch: 5}}}
  - {name: c, database-url: '%[3]s', tables: entries, queues: {name: q, request: "%[5]s", forward: {<<: *forward, to: "%[4]s/c"}}, capture: wal}`

func TestInsideForwardersDeliverEveryItemInOrderUnderFaults(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		var feeds []*ledgerFeed
		routes := http.NewServeMux()
		for i, db := range []*pgtest.Database{pgtest.New(t), pgtest.New(t), pgtest.Alone(t, "max_slot_wal_keep_size=1GB")} {
			db.Do("CREATE TABLE entries (id int PRIMARY KEY, account int, kind text)")
			feeds = append(feeds, &ledgerFeed{t: t, db: db, random: rand.New(rand.NewPCG(random.Uint64(), 0)), due: map[int][]int{}, taken: map[int]string{}})
			routes.Handle("/"+"abc"[i:i+1], feeds[i])
		}
		receiver := httptest.NewServer(routes)
		defer receiver.Close()
		file := harness.NewConfig(t, "")
		applyKinds := func(kinds string) {
			file.Write(ledgerFile, feeds[0].db.URL, feeds[1].db.URL, feeds[2].db.URL, receiver.URL, "tables=entries&group_by=account&backoff=10ms..50ms&ack_timeout=2s&where.kind="+kinds)
			file.Apply()
		}
		applyKinds("always,early")
		instances := []*harness.Server{file.Serve(), file.Serve()}

		var writers sync.WaitGroup
		defer writers.Wait()
		writing, stopWriting := context.WithCancel(t.Context())
		defer stopWriting()
		for _, f := range feeds {
			writers.Go(func() {
				for pause.For(writing, 50*time.Millisecond) {
					f.write("always", true)
				}
			})
		}
		isEarly := true
		writeBothKinds := func() {
			for _, f := range feeds {
				f.write("early", isEarly)
				f.write("late", !isEarly)
			}
		}
		faults := []func(){
			func() { instances[0].Restart(syscall.SIGKILL) },
			func() { instances[1].Restart(syscall.SIGKILL) },
			func() { instances[random.IntN(2)].Restart(syscall.SIGTERM) },
			func() { applyKinds("always,late"); isEarly = false },
			func() {
				name := feeds[1].db.Config().ConnConfig.Database
				feeds[1].writing.Lock()
				defer feeds[1].writing.Unlock()
				feeds[0].db.Do("ALTER DATABASE " + name + " ALLOW_CONNECTIONS false")
				feeds[0].db.Do("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1 AND application_name LIKE 'pgfeed%'", name)
				instances[0].Restart(syscall.SIGKILL)
				instances[0].AwaitFeed("b", 503)
				instances[1].AwaitFeed("b", 503)
				awaitProgress(t, feeds[0], feeds[2])
				feeds[0].db.Do("ALTER DATABASE " + name + " ALLOW_CONNECTIONS true")
			},
		}
		for _, i := range random.Perm(len(faults)) {
			writeBothKinds()
			faults[i]()
			writeBothKinds()
			awaitProgress(t, feeds...)
		}
		for _, s := range instances {
			for _, name := range []string{"a", "b", "c"} {
				eventually(t, "each instance forwards for "+name, func() bool {
					return s.Metric("pgfeed_forward_delivered_total", `name="`+name+`"`, `queue="q"`) > 0
				})
			}
		}

		stopWriting()
		writers.Wait()
		for i, f := range feeds {
			eventually(t, fmt.Sprint("all rows of feed ", i, " have arrived"), func() bool {
				_, due := f.counts()
				return due == 0 && f.db.Count("SELECT count(*) FROM pgfeed.queue_items") == 0
			})
			t.Logf("feed %d: %d rows", i, len(f.taken))
		}
		if strings.Contains(instances[0].Output(), "hush") {
			t.Error("the server has logged a secret")
		}
	})
}
