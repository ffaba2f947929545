package clients_test

import (
	"fmt"
	"net/http"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func checkQueues(j *harness.Jobs, s *harness.Server, page consolePage) {
	// One page of parked items has a hundred.
	const items = 101
	card := func(name string) string { return fmt.Sprintf(`#queues li:has(h3:text-is(%q))`, name) }
	for _, queue := range []string{"work?max_attempts=1&backoff=1s..5m&group_by=key&ops=insert&", "small?max_depth=2&", "strict?exclusive=true&"} {
		s.Manage(http.StatusCreated, http.MethodPut, "/"+queue+"tables=jobs", "")
	}
	j.Add(items)
	s.AwaitDepth("work", items)
	w := s.Watch("work")
	w.Send(`{"type":"nack","batch":%q,"reason":"<b>poison</b>"}`, w.Pull(items).Expect("items").Batch)
	w = s.Watch("strict")
	w.Send(`{"type":"nack","batch":%q,"delay_ms":3600000}`, w.Pull(1).Want("1/1"))
	s.AwaitQueue("work", "has parked all", func(q client.QueueStatus) bool { return q.Parked == items })

	page.do("fill", "Queue token", harness.QueueToken)
	page.do("press", "#queue-token", "Enter")
	page.expect(`document.activeElement.id`, "queues-panel")
	page.awaitTexts("#queues .state", "Full", "Blocked", "Running")
	page.see(card("work")+" .filter", "ops=insert & tables=public.jobs")
	page.see(card("work")+" .settings", "in order by key, back-off 1s..5m, parks after attempt 1")
	page.do("see", card("small")+` .lag dd:text-matches("^[1-9]")`)
	page.expectFitsAPhone()

	page.do("click", "Show the parked items of work")
	page.see("#parked-items li", "Item 1, after attempt 1: <b>poison</b>")
	page.see("#parked-items summary", "insert public.jobs · id: 1 · body: null")
	page.do("click", "Show more")
	page.see("#parked-items li", "Item 101, after attempt 1")
	page.expect(`document.activeElement.id + document.querySelectorAll("#parked-items li").length`, "parked-items101")
	page.do("click", "Discard item 2")
	page.see("#parked-outcome", "Item 2 is discarded")
	page.do("click", "Retry item 3")
	s.AwaitQueue("work", "has one item back", func(q client.QueueStatus) bool { return q.Parked == items-2 && q.Depth == 1 })
	s.Manage(http.StatusOK, http.MethodDelete, "/work/parked?ids=1", "")
	page.awaitTexts("#parked-items li:first-child b", "Item 4")
	page.do("click", "Close")

	// The figures change under the button that has the focus.
	j.DB.Do("TRUNCATE jobs")
	page.see(card("work")+" .state", "Position lost")
	page.see(card("work")+" .reason", "pgfeed queue resume")
	page.expect(`document.activeElement.ariaLabel`, "Show the parked items of work")

	release := j.DB.Hold("LOCK pgfeed.queue_items")
	page.see(card("small")+" .reason", "items cannot be read")
	page.see(card("small")+" .state", "Stalled")
	page.see(card("small")+" .leased dd", "unknown")
	page.expectFitsAPhone()
	release()

	page.do("click", "Show the parked items of work")
	page.do("click", "Retry all")
	page.see("#parked-note", "Nothing is parked any more")
	page.see(card("work")+" .depth dd", "99")
	page.do("click", "Close")
	page.await(`document.activeElement.querySelector("h3")?.textContent`, "work")
}
