package clients_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestBrowserDrainsAQueueOverADataChannel(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work", "")
	j.Add(120)
	j.DB.Do("INSERT INTO jobs VALUES (0, repeat('é', 500000))")

	// The manual's client, which prints each item's id and size.
	var script string
	for _, snippet := range harness.SnippetsBySource(t)["table"] {
		if strings.Contains(snippet.Code, "RTCPeerConnection") {
			script = strings.NewReplacer("127.0.0.1:8080/table", s.Base(), "<PGFEED_QUEUE_TOKEN>", harness.QueueToken, "/browser", "/work").Replace(snippet.Code)
		}
	}
	browser := harness.InBrowser(t, "http://"+s.Address+"/healthz", script)
	s.AwaitQueue("work", "is drained", func(q client.QueueStatus) bool { return q.Depth == 0 && q.Position == 121 })
	eventually(t, "the browser has printed every item", func() bool { return strings.Count(browser.Output(), "item ") == 121 })
	if !strings.Contains(browser.Output(), "item 121 500018") {
		t.Errorf("the large item was damaged:\n%s", browser.Output())
	}
}
