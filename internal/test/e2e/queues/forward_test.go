package queues_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestStoppedForwarderFinishesOrGivesBack(t *testing.T) {
	t.Parallel()
	_, s := harness.WithJobs(t, 2)
	s.Fill("work", "max_attempts=1", 2)
	e, stopped := harness.NewWebhook(t), make(chan struct{})
	e.Set(func(ctx context.Context, header http.Header, item client.Item) int {
		if harness.JobOf(item) == 2 {
			return harness.Hanging(ctx, header, item)
		}
		select {
		case <-stopped:
		case <-ctx.Done():
		}
		return 200
	})
	f := e.ForwardFrom(s, "work", "--timeout", "1h")
	eventually(t, "both items are in flight", func() bool { return len(e.Received()) == 2 })
	must(t, f.Signal(syscall.SIGTERM))
	eventually(t, "it is stopping", func() bool { return strings.Contains(f.Output(), "stopping") })
	close(stopped)
	must(t, f.Wait(pgtest.Context(t)))
	s.Watch("work").Pull(10).Want("2/1")
}

func TestForwarderFollowsItsQueueIntoStrictOrder(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := harness.Serve(t, "table", j.DB.URL, append(harness.WithQueues, "--public", "--max-batch", "7")...)
	s.Manage(201, "PUT", "/work", "")
	e := harness.NewWebhook(t)
	e.Set(harness.Answering(200))
	forwarders := []*harness.Forwarder{e.ForwardFrom(s, "work"), e.ForwardFrom(s, "work")}
	s.AwaitQueue("work", "has all its watchers", func(q client.QueueStatus) bool { return q.Watchers == 2 })
	s.Manage(200, "PATCH", "/work?exclusive=true", "")
	standby := -1
	eventually(t, "one stands by, and the other watches", func() bool {
		standby = slices.IndexFunc(forwarders, func(f *harness.Forwarder) bool { return strings.Contains(f.Output(), "standing by") })
		return standby >= 0 && strings.Contains(forwarders[1-standby].Output(), "exclusive=true")
	})
	j.Add(50)
	e.AwaitTaken(50)
	must(t, forwarders[1-standby].End(syscall.SIGTERM))
	j.Add(50)
	e.AwaitTaken(100)
	if taken := e.Jobs(harness.IsTaken); len(taken) != 100 || !slices.IsSorted(taken) {
		t.Errorf("the endpoint took %v", taken)
	}
}

func TestEventHasOneIDInEveryQueue(t *testing.T) {
	t.Parallel()
	j, s := harness.WithJobs(t, 0)
	const subscription = "?tables=jobs&include=schema,resets"
	s.Manage(201, "PUT", "/live"+subscription+"&exclusive=true", "")
	// The first and last changes of schema have the same columns.
	statements := []string{
		"INSERT INTO jobs VALUES (1)", "ALTER TABLE jobs ADD extra int", "ALTER TABLE jobs DROP extra", "ALTER TABLE jobs ADD extra int",
		"TRUNCATE jobs", "TRUNCATE jobs", "INSERT INTO jobs VALUES (1)", "UPDATE jobs SET extra = 1", "INSERT INTO jobs VALUES (2)",
	}
	for i, statement := range statements {
		j.DB.Do(statement)
		s.AwaitDepth("live", int64(i+1))
	}
	s.Manage(201, "PUT", "/anew"+subscription+",old&from=oldest&group_by=key", "")
	s.Manage(201, "PUT", "/snapshot"+subscription+"&from=snapshot", "")

	// The endpoint knows only the second of the secrets that the forwarder has.
	rotated := "whsec_" + strings.Repeat("hushnewer", 4)
	secretFile := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secretFile, []byte(rotated+"\r\n"), 0o600))
	idsOf := func(queue string, count int) (ids []string) {
		e := harness.NewWebhook(t)
		e.Secret = rotated
		e.Set(harness.Answering(200))
		e.ForwardFrom(s, queue, "--secret", "@"+secretFile)
		eventually(t, fmt.Sprint(queue, " has sent ", count), func() bool { return len(e.Received()) == count })
		for _, p := range e.Received() {
			ids = append(ids, p.WebhookID)
		}
		return slices.Sorted(slices.Values(ids))
	}
	live, anew, snapshot := idsOf("live", len(statements)), idsOf("anew", len(statements)), idsOf("snapshot", 2)
	if !slices.Equal(live, anew) {
		t.Errorf("the ids were %v, and then %v", live, anew)
	}
	if all := slices.Compact(slices.Sorted(slices.Values(append(live, snapshot...)))); len(all) != len(statements)+2 {
		t.Errorf("some events share an id: %v and %v", live, snapshot)
	}
}

func TestForwarderExplainsWhatItCannotMend(t *testing.T) {
	t.Parallel()
	_, s := harness.WithJobs(t, 0)
	s.Manage(201, "PUT", "/work", "")
	queue, destination := s.Base()+"/_queue/work", harness.NewWebhook(t).URL()
	for mentions, arguments := range map[string][]string{
		"unauthorized":       {queue, destination, "--token", "hush"},
		"not_found":          {queue + "s", destination, "--token", harness.QueueToken},
		"must name a queue":  {s.Base(), destination},
		"comes first":        {destination, "http://" + queue},
		"one too many":       {queue, "--secret", harness.WebhookSecret, harness.WebhookSecret, destination},
		"Base64":             {queue, destination, "--secret", "hush!"},
		"--client-key takes": {queue, destination, "--client-cert", os.DevNull, "--client-key", "-----BEGIN PRIVATE KEY-----\nhush"},
		"--nats-creds takes": {queue, destination, "--nats-creds=-----BEGIN NATS USER JWT-----\nhush"},
		"--compression must": {queue, "kafka://" + harness.FreeAddress(t) + "/hush", "--compression", "brotli"},
		"--ca-cert":          {queue, destination, "--ca-cert", os.DevNull},
	} {
		if output := harness.MustFail(t, mentions, append([]string{"queue", "forward"}, arguments...)...); strings.Contains(output, "hush") {
			t.Errorf("a secret is shown: %s", output)
		}
	}
}
