package commands_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestEachFeedHasItsOwnSourceTokensAndLimits(t *testing.T) {
	t.Parallel()
	chain, shop, other := harness.NewChain(t), harness.NewJobs(t), harness.NewJobs(t)
	s := harness.NewConfig(t, `
token: first
feeds:
  - {name: wax, source: memento, database-url: '%s', public: true, max-subscribers: 7}
  - {name: shop, source: table, database-url: '%s', queue-token: work}
  - {name: other, source: table, database-url: '%s', token: second}`, chain.DB.URL, shop.DB.URL, other.DB.URL).Serve()
	for _, name := range []string{"wax", "shop", "other"} {
		s.AwaitFeed(name, 200)
	}
	shop.Add(1)
	for path, want := range map[string]int{
		"/wax/status": 200, "/shop/status": 401, "/shop/status?access_token=first": 200, "/shop/status?access_token=second": 401,
		"/other/status?access_token=first": 401, "/other/status?access_token=second": 200, "/wax/%2e%2e/shop/status": 404, "/absent/status": 404,
		"/shop/_queue?access_token=work": 200, "/other/_queue?access_token=work": 403,
	} {
		if status, body := s.Get(path); status != want {
			t.Errorf("%s gives %d, want %d: %s", path, status, want, body)
		}
	}
	eventually(t, "the shop has the change", func() bool {
		_, page := s.Get("/shop/events?from=oldest&access_token=first")
		return strings.Contains(page, "public.jobs")
	})
	if _, page := s.Get("/other/events?from=oldest&access_token=second"); strings.Contains(page, "public.jobs") {
		t.Errorf("the other feed has %s", page)
	}
	if own, usual := s.Metric("pgfeed_places_limit", `name="wax"`), s.Metric("pgfeed_places_limit", `name="shop"`); own != 7 || usual != 10000 {
		t.Errorf("the caps are %v and %v", own, usual)
	}
	if _, page := s.Get("/"); !strings.Contains(page, "other/") {
		t.Errorf("the root offers no choice: %s", page)
	}
}

func TestFileInTheManualIsServed(t *testing.T) {
	t.Parallel()
	shop, hook, folder := pgtest.New(t), harness.NewWebhook(t), t.TempDir()
	shop.Do("CREATE TABLE outbox (id int PRIMARY KEY, customer int); CREATE TABLE users (id int PRIMARY KEY, name text, email text)")
	for name, text := range map[string]string{
		"queue.token": "works", "jwt.secret": strings.Repeat("s", 32), "hook.secret": harness.WebhookSecret, "wax.url": harness.NewChain(t).DB.URL,
	} {
		harness.SaveIn(t, folder, name, text)
	}
	text := strings.NewReplacer("${SHOP_URL}", shop.URL, "https://example.com/hooks", hook.URL()).Replace(harness.ExampleFiles(harness.ManualPages(t)["configuration.md"])["pgfeed.yaml"])
	file := harness.Config{T: t, Path: harness.SaveIn(t, folder, "pgfeed.yaml", text)}
	harness.WantLines(t, file.Apply(), "shop: no table matches tenant_", "shop: make the queue hooks", "wax: install")
	s := file.Serve()
	s.AwaitFeed("wax", 200)
	s.AwaitMetric(1, "pgfeed_forward_queue_up", `name="shop"`)
}

func TestFeedThatFailsCostsTheOthersNothing(t *testing.T) {
	t.Parallel()
	good, locked, empty, silent := harness.NewJobs(t), harness.NewJobs(t), pgtest.New(t), pgtest.New(t)
	silentURL, link := silent.Via()
	link.Sever()
	release := locked.DB.Hold("LOCK pgfeed.log_state, pgfeed.tracked, pgfeed.inbox")
	file := harness.NewConfig(t, `
source: table
public: true
feeds:
  - {name: away, database-url: 'postgres://me:hush@%s/db'}
  - {name: silent, database-url: '%s&connect_timeout=3'}
  - {name: locked, database-url: '%s'}
  - {name: wrong, database-url: '%s', source: memento}
  - {name: empty, database-url: '%[4]s', queues: [{name: all, request: from=now}]}
  - {name: wax, database-url: '%s'}`, harness.FreeAddress(t), silentURL, locked.DB.URL, empty.URL, good.DB.URL)
	s := file.Serve()
	s.AwaitFeed("wax", 200)
	client := s.Socket("/stream?from=now")
	client.Expect("subscribed")
	for _, name := range []string{"away", "silent", "locked", "wrong", "empty"} {
		status, body := s.Get("/" + name + "/status")
		if s.AwaitFeed(name, 503); status != 503 || strings.Contains(body, "127.0.0.1") {
			t.Errorf("%s answers %d: %s", name, status, body)
		}
		s.AwaitMetric(0, "pgfeed_database_up", `name="`+name+`"`)
	}

	release()
	harness.WantLines(t, file.FailToApply("feed away: cannot reach the database"), "empty: make the queue all")
	s.AwaitFeed("locked", 200)
	s.AwaitFeed("empty", 200)
	good.Add(1)
	client.Expect("change")
	if log := s.Output(); strings.Contains(log, "hush") || strings.Count(log, `is not served; trying again" name=away`) != 1 {
		t.Errorf("the log should name the failure once, and no password:\n%s", log)
	}
}

func TestIdleFeedKeepsThreeConnections(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work", "")
	const countSQL = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pgfeed'"
	release := j.DB.Hold("LOCK pgfeed.queues")
	eventually(t, "a lock has made it open more", func() bool { return j.DB.Count(countSQL) > 3 })
	release()
	eventually(t, "it has closed those", func() bool { return j.DB.Count(countSQL) <= 3 })
}

func TestMistakeInTheFileStopsTheServerAtOnce(t *testing.T) {
	t.Parallel()
	for keys, mentions := range map[string]string{
		"name: a": "feed a: this source serves an application's own rows",
		"public: true, queues: {name: q, forward: 'ftp://hush@example.com'}": "queue q: forward: the destination must look like",
		"public: true, queues: {name: q, request: backoff=soon}":             "queue q: ",
	} {
		file := harness.NewConfig(t, "feeds: [{source: table, database-url: 'postgres://%s/db', %s}]", harness.FreeAddress(t), keys)
		if output := harness.MustFail(t, mentions, "serve", "--config", file.Path); strings.Contains(output, "hush") {
			t.Errorf("it shows a secret: %s", output)
		}
	}
}
