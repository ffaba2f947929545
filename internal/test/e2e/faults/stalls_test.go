package faults_test

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestLockedLogShowsAndStillServesThePast(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	early := s.Socket("/stream?from=now")
	cursor := early.Expect("subscribed").Cursor
	j.Add(2)
	early.Expect("change")
	release := j.DB.Hold("LOCK pgfeed.changes IN EXCLUSIVE MODE")
	j.Add(1)

	doctor := harness.Background(t, harness.Pgfeed(t, j.DoctorArgs()...))
	resumed := harness.Follow(s, harness.DialWebSocket, "cursor="+cursor)
	resumed.Await(func() error {
		return harness.ErrorUnless(len(resumed.Ledger.Entries) == 2 && resumed.Reason != "", "it has no news of the stall")
	})
	if _, page := s.Get("/wax/events?cursor=" + resumed.Held().Cursor); !strings.Contains(page, `"live":false`) {
		t.Errorf("a page says %s", page)
	}
	if _, status := s.Get("/wax/status"); !strings.Contains(status, `"stalled":true`) || !strings.Contains(status, "cannot be numbered") {
		t.Errorf("the status is %s", status)
	}
	s.AwaitReadiness(http.StatusServiceUnavailable)
	_ = doctor.Wait(pgtest.Context(t))
	harness.WantLines(t, doctor.Output(), "FAIL +delivery +changes cannot be numbered.*lock")

	release()
	if got := len(resumed.AwaitLive().Held().Entries); got != 3 || resumed.Connects.Load() != 1 {
		t.Errorf("it was live with %d changes, on connection %d", got, resumed.Connects.Load())
	}
	s.AwaitReadiness(http.StatusOK)
}

func TestStartingServerWaitsOutALock(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	release := j.DB.Hold("LOCK pgfeed.log_state")
	address := harness.FreeAddress(t)
	server := harness.Background(t, harness.Pgfeed(t,
		"serve", "--source", "table", "--public", "--database-url", j.DB.URL, "--listen", address, "--metrics-listen", "127.0.0.1:0"))
	eventually(t, "it says why it waits", func() bool { return strings.Contains(server.Output(), "waiting for the database") })
	release()
	must(t, server.AwaitHTTP(t.Context(), "http://"+address+"/readyz"))
}

func TestBriefRevokeEndsNoStream(t *testing.T) {
	harness.ForEachWorld(t, func(t *testing.T, source string, random *rand.Rand) {
		db := pgtest.New(t)
		w := harness.Worlds[source](t, db, random)
		harness.MustRun(t, "migrate", "--source", source, "--database-url", db.URL)
		grants := []string{"USAGE ON SCHEMA pgfeed", "ALL ON ALL TABLES IN SCHEMA public, pgfeed", "ALL ON ALL FUNCTIONS IN SCHEMA pgfeed"}
		role := db.As(grants...)
		s := harness.Serve(t, source, role.URL, harness.SmallLimits...)
		clients := harness.NewClients(t, source, w, random, s.Base())
		clients.AddOnEachTransport(0)
		staying := harness.Follow(s, harness.DialWebSocket, "from=oldest").AwaitLive()

		name := role.Config().ConnConfig.User
		db.Do("REVOKE " + grants[1] + " FROM " + name)
		w.Step()
		eventually(t, "reads have failed again and again", func() bool { return s.Metric("pgfeed_query_errors_total", `kind="tail"`) >= 3 })
		if status, body := s.Get("/wax/events?from=oldest"); status != http.StatusServiceUnavailable || !strings.Contains(body, `"retry":true`) {
			t.Errorf("a newcomer got %d %s", status, body)
		}
		db.Do("GRANT " + grants[1] + " TO " + name)
		clients.Verify()
		if staying.Connects.Load() != 1 || s.Metric("pgfeed_stream_errors_total") != 0 {
			t.Error("a stream has ended")
		}
	})
}
