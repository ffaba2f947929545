package queue_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestRowKeepsItsOrderAcrossGroups(t *testing.T) {
	t.Parallel()
	const moveAndDelete = "INSERT INTO jobs VALUES (1, 'a'); UPDATE jobs SET team = 'b'; DELETE FROM jobs"
	// Each round is what a pull gives once the round before it has been acked.
	for name, test := range map[string]struct{ filter, sql, rounds string }{
		"a move":                    {"", moveAndDelete, "insert 1; update 1; delete 1"},
		"a move that is not queued": {"ops=insert,delete", moveAndDelete, "insert 1; delete 1"},
		"a row that comes back":     {"", "INSERT INTO jobs VALUES (1, 'a'); DELETE FROM jobs; INSERT INTO jobs VALUES (1, 'b')", "insert 1; delete 1; insert 1"},
		"a move behind both groups": {
			"", "INSERT INTO jobs VALUES (1, 'a'), (2, 'a'), (3, 'b'), (4, 'c'); UPDATE jobs SET team = 'b' WHERE id = 1; INSERT INTO jobs VALUES (5, 'b')",
			"insert 1, insert 3, insert 4; insert 2; update 1; insert 5",
		},
	} {
		for _, how := range []string{"at once", "one by one", "grouped later"} {
			t.Run(name+" "+how, func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				r.create(test.filter + map[bool]string{true: "&include=old", false: "&group_by=team"}[how == "grouped later"])
				for statement := range strings.SplitSeq(test.sql, ";") {
					if r.Do(statement); how == "one by one" {
						r.await("has looked at it", func(q queue.Status) bool { return q.Lag == 0 && r.Count("SELECT count(*) FROM pgfeed.inbox") == 0 })
					}
				}
				r.awaitDepth(int64(1 + strings.Count(test.rounds, ";") + strings.Count(test.rounds, ",")))
				r.update("group_by=team")
				w := r.watch()
				for round := range strings.SplitSeq(test.rounds, "; ") {
					for _, settle := range []func(context.Context, string) error{w.Nack, w.Ack} {
						batch, err := w.Pull(t.Context(), 9, pgtest.Patience)
						if got := strings.Join(labels(batch.Items), ", "); err != nil || got != round {
							t.Fatalf("a pull gave %q and %v, want %q", got, err, round)
						}
						must(t, settle(t.Context(), batch.ID))
					}
				}
			})
		}
	}
}

func TestWorkersRebuildATableWhoseRowsMove(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		r := newRig(t)
		r.create("group_by=team")
		var (
			mu      sync.Mutex
			lastSeq = map[string]int64{}
			copied  = map[string]string{}
		)
		apply := func(item queue.Item) {
			mu.Lock()
			defer mu.Unlock()
			fields := gjson.GetManyBytes(item.Message, "key.id", "local_seq", "data.team")
			id, seq := fields[0].Str, fields[1].Int()
			if seq < lastSeq[id] {
				t.Errorf("change %d of row %s came after %d", seq, id, lastSeq[id])
			}
			if lastSeq[id], copied[id] = seq, fields[2].Str; !fields[2].Exists() {
				delete(copied, id)
			}
		}
		for range 4 {
			w, luck := r.watch(), rand.New(rand.NewPCG(random.Uint64(), 0))
			pgtest.Run(t, func(ctx context.Context) error {
				for {
					batch, err := w.Pull(ctx, 1+luck.IntN(3), time.Second)
					switch {
					case ctx.Err() != nil:
						return nil
					case err == nil && len(batch.Items) > 0 && luck.IntN(4) == 0:
						err = w.Nack(ctx, batch.ID)
					case err == nil && len(batch.Items) > 0:
						for _, item := range batch.Items {
							apply(item)
						}
						err = w.Ack(ctx, batch.ID)
					}
					if err != nil && ctx.Err() == nil {
						return err
					}
				}
			})
		}

		want, changes := map[string]string{}, int64(0)
		for range 40 {
			var statements []string
			for range 1 + random.IntN(20) {
				id, team := fmt.Sprint(random.IntN(10)), fmt.Sprint("t", random.IntN(6))
				if changes++; want[id] != "" && random.IntN(4) == 0 {
					statements = append(statements, "DELETE FROM jobs WHERE id = "+id)
					delete(want, id)
					continue
				}
				want[id], statements = team, append(statements, fmt.Sprintf("INSERT INTO jobs VALUES (%s, '%s') ON CONFLICT (id) DO UPDATE SET team = '%[2]s'", id, team))
			}
			r.Do(strings.Join(statements, ";"))
		}
		r.await("is drained", func(q queue.Status) bool { return q.Position == changes && q.Depth == 0 })
		mu.Lock()
		defer mu.Unlock()
		if !maps.Equal(copied, want) {
			t.Errorf("the workers have %v, want %v", copied, want)
		}
	})
}
