package clients_test

import (
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
)

func TestConsoleShowsOnlyWhatIsTrueThroughFaults(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Own(t)
	c, behind := harness.NewChainIn(t, pgtest.NewIn(t, postgres)), harness.NewChain(t)
	behind.Time = c.Time
	for _, copied := range []*harness.MementoChain{c, behind} {
		copied.KeepLog = 1
		copied.Pay(1)
		copied.Finalise()
	}
	s := c.Serve()
	page := openConsole(s, "/wax/")
	page.do("click", "Subscribe")
	page.see("#stream-state", "Live")

	checkPrecautionaryFork(c, page)

	page.do("see", `#throughput b:not(:text-is("–"))`)
	postgres.Stop()
	page.see("#stream-state", "Stalled")
	page.see("#stream-problem", "the database")
	page.awaitTexts("#head, #lag, #throughput b", "–", "–", "–")
	must(t, postgres.Resume(t.Context()))
	page.see("#stream-state", "Live")
	page.awaitTexts("#status-problem, #head, #stream-problem", "", "1028", "")

	s.RestartWith(behind.DB.URL)
	page.see("#stream-state", "Stalled")
	page.see("#stream-problem", "the database is at 1008, behind the 1028 that this stream has reached")

	checkMessagesGoWithTheirCause(s, c, page)
}

// The log has lost the fork by the time that the page resumes, so the server can only name the first block that was not final.
func checkPrecautionaryFork(c *harness.MementoChain, page consolePage) {
	c.Pay(4)
	page.awaitRows("standing", "pending", "pending", "pending", "pending")
	page.do("click", "Pause")
	page.see("#stream-state", "Paused")
	c.ForkAt(1012)
	c.Pay(1)
	c.Finalise()
	c.Finalise()
	page.do("evaluate", `window.struckOut = new Set();
		new MutationObserver(() => {
			for (const cell of events.querySelectorAll("[data-standing=orphaned] .position")) struckOut.add(cell.textContent);
		}).observe(events, { subtree: true, childList: true, attributes: true })`)
	page.do("click", "Resume")

	page.awaitRows("standing", "orphaned", "", "final", "final", "final", "final")
	page.awaitRows("position", "1012", "1005", "1009", "1010", "1011", "1012")
	page.awaitTexts(`[data-type="fork"] :is(.title, .detail)`, "possible fork", "Reading again from block 1005 as a precaution")
	page.expect(`[...struckOut]`, "1012")
	page.awaitTexts("#event-count", "5 received")
}

func checkMessagesGoWithTheirCause(s *harness.Server, c *harness.MementoChain, page consolePage) {
	const messages = "#status-problem, #stream-problem, #queues-problem, #queues-note"
	page.see("#queues-note", "queues are off")
	_ = s.End(syscall.SIGKILL)
	page.see("#status-problem", "the server does not answer")
	page.see("#stream-state", "Reconnecting")

	must(s.T, migrations.Up(s.T.Context(), c.DB.Pool, migrations.Queues))
	s.RestartWith(c.DB.URL, append(harness.WithQueues, "--token", "secret")...)
	page.do("see", "#queue-token")
	page.see("#stream-state", "Needs a token")
	page.awaitTexts(messages, "", "", "", "")
	page.see("#snippet", "PGFEED_TOKEN")

	s.RestartWith(c.DB.URL)
	page.see("#stream-state", "Live")
	page.see("#queues-note", "queues are off")
	page.expect(`[...document.querySelectorAll(".token-prompt")].map((prompt) => prompt.hidden)`, "true,true")
	page.await(`snippet.textContent.includes("TOKEN")`, "false")
}
