package streams_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const firstRecordedBlock = 298284000

// The blocks at which the recorded writers forked, counted from the first. The
// restart at 33 lies below the final block, so it is named at the first block
// above what the tail had seen to be final.
var recordedForks = map[string]*regexp.Regexp{
	"single-writer": regexp.MustCompile(`^\[0 23 35 33 32 3[56] 49 224]$`),
	"takeover":      regexp.MustCompile(`^\[22]$`),
}

func readRecording(t *testing.T, name string) (commits []string) {
	file, err := os.Open(pgtest.Sample(t, "memento/"+name+".jsonl.gz"))
	must(t, err)
	defer file.Close()
	lines, err := gzip.NewReader(file)
	must(t, err)
	for decoder := json.NewDecoder(lines); decoder.More(); {
		var commit struct{ SQL string }
		must(t, decoder.Decode(&commit))
		commits = append(commits, commit.SQL)
	}
	return commits
}

func storedEntries(c *harness.MementoChain, account string) []ledger.Entry {
	rows, err := c.DB.Query(c.T.Context(), `
		SELECT block_num, seq, 0::bigint, trx_id FROM transactions
		WHERE $1 = '' OR seq IN (SELECT seq FROM receipts WHERE receiver = $1) ORDER BY seq`, account)
	must(c.T, err)
	entries, err := pgx.CollectRows(rows, pgx.RowToStructByPos[ledger.Entry])
	must(c.T, err)
	return entries
}

func TestRecordingsOfTheRealWriter(t *testing.T) {
	t.Parallel()
	for name, forks := range recordedForks {
		for _, paced := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s paced=%t", name, paced), func(t *testing.T) {
				t.Parallel()
				commits, c := readRecording(t, name), harness.NewChain(t)
				s := c.Serve("--history-rows", "20")
				random, accounts := rand.New(rand.NewPCG(7, 7)), map[*harness.Follower]string{}
				join := func(start string, dropChance float64) {
					for _, account := range []string{"", "alice"} {
						for _, irreversible := range []bool{false, true} {
							request := harness.ParseQuery(t, fmt.Sprintf("%s&irreversible=%t", start, irreversible))
							if account != "" {
								request.Set("accounts", account)
							}
							f := &harness.Follower{T: t, Dial: harness.DialWebSocket, Bases: []string{s.Base()}, Request: request, DropChance: dropChance}
							accounts[f.Start(random.Uint64()).AwaitSubscribed()] = account
						}
					}
				}

				observer := harness.Follow(s, harness.DialWebSocket, "from=now").AwaitSubscribed()
				join("from=now", 0)
				join("from=oldest", 0.1)
				for i, commit := range commits {
					c.DB.Do(commit)
					// 61 is in a restart below the final block, and 198 in the takeover.
					if slices.Contains([]int{24, 61, 117, 198}, i) {
						join(fmt.Sprint("start_block=", firstRecordedBlock), 0.05)
					}
					// Nothing is said to a client until final rows that a restart deleted are back.
					if paced && (name != "single-writer" || i < 61 || i > 63) {
						observer.AwaitEntries(storedEntries(c, ""))
					}
				}

				for f, account := range accounts {
					if held := f.AwaitEntries(storedEntries(c, account)).Held(); f.Request.Get("irreversible") == "true" && len(held.Forks) > 0 {
						t.Errorf("client%s got forks at %v", f.Name, held.Forks)
					}
				}
				var named []int64
				for _, block := range observer.AwaitEntries(storedEntries(c, "")).Held().Forks {
					named = append(named, block-firstRecordedBlock)
				}
				if paced && !forks.MatchString(fmt.Sprint(named)) {
					t.Errorf("the forks were named %v, want %v", named, forks)
				}
			})
		}
	}
}
