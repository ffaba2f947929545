package clients_test

import (
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestConsoleFollowsAChain(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=alert(1)><b>bold</b>`
	c := harness.NewChain(t)
	c.Pay(1)
	s := c.Serve()
	page := openConsole(s, "/wax")
	page.see("#head", "1000")
	page.see("#queues-note", "queues are off")

	page.do("fill", "Accounts", "Not a name")
	page.do("click", "Subscribe")
	page.see("#stream-problem", "is not an account name")
	page.do("fill", "Accounts", "alice, dave")
	page.do("click", "Subscribe")
	page.see("#stream-state", "Live")
	must(t, c.Commit(t.Context(), sim.Block{sim.Transfer("alice", "bob", "1 WAX", markup), sim.Transfer("bob", "carol", "2 WAX", "")}))
	c.Pay(1)
	page.awaitRows("standing", "pending", "pending")
	page.see("#events .detail", markup)
	page.do("press", "#events", "End", "Enter")
	page.see("#json", `"memo": "`+markup)
	page.do("click", "Close")
	page.do("press", "#events", "Escape")
	page.expect(`document.querySelectorAll(":is(#events, #json) :is(img, b)").length`, "0")

	c.ForkAt(1002)
	c.Pay(1)
	page.awaitRows("standing", "pending", "orphaned", "", "pending")
	page.see("#events .detail", "Block 1002 and all after it are undone")
	page.expect(`getComputedStyle(document.querySelector("[data-standing=orphaned] .title")).textDecorationLine`, "line-through")
	c.Finalise()
	page.awaitRows("standing", "final", "orphaned", "", "final")
	page.see("#subscribers b", "1")
	if _, status := s.Get("/wax/status"); !strings.Contains(status, `"subscribers":1,"delivered":4}`) {
		t.Errorf("the status is %s", status)
	}

	page.do("click", "Pause")
	page.see("#subscribers b", "0")
	c.Pay(1)
	page.do("click", "Resume")
	page.see("#stream-state", "Live")
	_ = s.End(syscall.SIGTERM)
	page.see("#stream-state", "Reconnecting")
	c.Pay(1)
	s.Start()
	page.awaitRows("position", "1001", "1002", "1002", "1002", "1011", "1012")

	page.do("tick", "Final blocks only")
	page.do("choose", "Start", "At a block")
	page.do("fill", "Block", "1001")
	page.do("click", "Subscribe")
	page.awaitRows("standing", "final", "final")
	page.do("choose", "Start", "Now")
	page.do("fill", "End at", "now")
	page.awaitTexts("#advice", "")
	page.do("choose", "Start", "At a block")
	page.do("fill", "End at", "1001")
	page.do("click", "Subscribe")
	page.see("#stream-state", "Ended")
	page.awaitRows("position", "1001")
	page.expect(`document.getElementById("pause").disabled`, "true")

	checkMatchedActions(c, page)
	checkFormAfterBack(page)

	c.Head = 412_345_677
	c.Pay(1)
	page.see("#head", "412345678")
	page.awaitTexts("#advice", "")
	page.expectFitsAPhone()
}

// A row shows the action for which its trace was delivered, which need not be the first.
func checkMatchedActions(c *harness.MementoChain, page consolePage) {
	trace := sim.Transfer("alice", "bob", "1 WAX", "first")
	trace.Actions = slices.Concat(trace.Actions, sim.Transfer("alice", "carol", "2 WAX", `a, "b"`).Actions, sim.Call("market", "buy", "dave").Actions)
	must(c.T, c.Commit(c.T.Context(), sim.Block{trace}))
	c.Finalise()
	page.do("fill", "End at", "")
	page.do("fill", "Block", "1013")
	page.do("fill", "Accounts", "Dave")
	page.do("click", "Subscribe")
	page.awaitRows("title", "market:buy")

	page.do("fill", "Accounts", "")
	page.do("fill", "Actions", "eosio.token:*")
	page.do("click", "Filter by a field")
	page.do("fill", "Field", "memo")
	page.expect(`subscription.checkValidity()`, "false")
	page.do("fill", "Values", `other, "a, ""b"""`)
	page.do("click", "Subscribe")
	page.awaitRows("detail", `alice → carol · 2 WAX · a, "b" · with 2 other actions`)
}

func checkFormAfterBack(page consolePage) {
	const shown = `[start.value, ...[...subscription.querySelectorAll("input")].map((input) => input.type === "text" ? input.value : input.checked)].join("|")`
	form, code := page.do("evaluate", shown), page.do("evaluate", `snippet.textContent`)
	page.do("tick", "Browser")
	page.expect(`document.getElementById("origin-hint").hidden`, "true")
	page.do("leaveAndGoBack")
	page.await(shown, form)
	page.expect(`languages.querySelector(":checked").value + snippet.textContent`, "curl"+code)
	page.do("click", "Subscribe")
	page.awaitRows("position", "1013")

	page.do("click", "Remove this filter")
	page.expect(`document.activeElement.textContent + snippet.textContent.includes("where.")`, "Filter by a fieldfalse")
	page.do("fill", "Block", "5000")
	page.see("#advice", "nothing comes until it reaches 5000")
}

func TestConsoleStaysBoundedOnABusyStream(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	flood := func() {
		block := slices.Repeat(sim.Block{sim.Call("market", "buy")}, 100)
		for range 15 {
			must(t, c.Commit(t.Context(), slices.Clone(block)))
		}
	}
	flood()
	s := c.Serve()
	page := openConsole(s, "/")
	page.do("evaluate", `window.mostRows = 0, window.rowsAdded = 0;
		new MutationObserver((changes) => {
			mostRows = Math.max(mostRows, events.children.length);
			for (const change of changes) rowsAdded += change.addedNodes.length;
		}).observe(events, { childList: true })`)
	page.do("choose", "Start", "At the oldest held")
	page.do("click", "Subscribe")
	page.see("#event-count", "1,500 received")
	page.see("#stream-state", "Live")

	// A headless tab cannot be hidden, so its frames are withheld as a hidden one's are.
	page.do("evaluate", `new Promise((lastFrame) => {
		requestAnimationFrame(lastFrame);
		window.withheld = [], window.requestAnimationFrame = (paint) => withheld.push(paint);
	}).then(() => rowsAdded = 0)`)
	flood()
	s.AwaitMetric(3000, "pgfeed_events_delivered_total")
	// One for the list, and one each for the polls of the status and the queues.
	page.expect(`rowsAdded === 0 && withheld.length <= 3`, "true")
	eventually(t, "all have been read", func() bool {
		return strings.HasPrefix(page.do("evaluate", `withheld.splice(0).forEach((paint) => paint()), document.getElementById("event-count").textContent`), "3,000")
	})
	page.expect(`mostRows`, "200")
	checkStreamStates(page)
}

// These depend on timing in a real stream, so the page's model is given each step by hand.
func checkStreamStates(page consolePage) {
	page.expect(`import(new URL("stream-state.js", document.querySelector("script[src]").src)).then(({ StreamState }) => {
		const state = new StreamState(), names = [];
		const message = (fields) => (state.noteMessage(fields), names.push(state.current.name));
		message({ type: "progress", live: true, head: 1 });
		state.noteStatus(undefined, 900);
		message({ type: "change", local_seq: 2 });
		state.noteStatus(undefined, 900);
		message({ type: "change", local_seq: 3 });
		message({ type: "change", local_seq: 900 });
		state.noteStatus(undefined, 900);
		message({ type: "fork", block_num: 890 });
		message({ type: "progress", stalled: true });
		message({ type: "subscribed", head: 900 });
		return names.join();
	})`, "Live,Live,Catching up,Live,Live,Stalled,Stalled")
}

func TestConsoleAsksForTokensAndItsCodeRuns(t *testing.T) {
	t.Parallel()
	const token, table = "not+for-pages", `"it's $HOME, a\b & 100% é"`
	j := harness.NewJobs(t)
	j.DB.Do("CREATE TABLE " + table + " (id bigint PRIMARY KEY)")
	harness.MustRun(t, "track", table, "--database-url", j.DB.URL)
	s := harness.Serve(t, "table", j.DB.URL, "--token", token)
	j.DB.Do("INSERT INTO " + table + " VALUES (9007199254740993)")
	j.Add(3)

	page := openConsole(s, "/wax/")
	page.do("fill", "Token", "wrong ✗")
	page.do("click", "Unlock")
	page.see("#token-prompt .problem", "the token is wrong")
	page.do("fill", "Token", token)
	page.do("click", "Unlock")
	page.expect(`document.activeElement.id`, "subscription")
	page.see("#head", "4")

	page.do("choose", "Start", "After a change")
	page.do("fill", "Sequence number", "2")
	page.do("click", "Subscribe")
	page.awaitRows("position", "3", "4")
	page.do("fill", "Tables", table)
	page.do("tick", "snapshot")
	page.do("choose", "Start", "With a snapshot")
	page.do("click", "Subscribe")
	page.awaitRows("detail", "id: 9007199254740993")

	for label, language := range map[string]string{"curl": "sh", "Node.js": "js", "Go": "go"} {
		page.do("tick", label)
		page.do("press", "#copy-snippet", "Enter")
		copied := harness.Snippet{Language: language}
		eventually(t, "the code is copied", func() bool {
			copied.Code = page.do("evaluate", `navigator.clipboard.readText()`)
			return copied.Code == page.do("evaluate", `snippet.textContent`)
		})
		if strings.Contains(copied.Code, "for-pages") {
			t.Errorf("the token is in:\n%s", copied.Code)
		}
		process := copied.Start(t, s.Address, []string{"PGFEED_TOKEN=" + token})
		eventually(t, "this prints the row:\n"+copied.Code, func() bool { return strings.Contains(process.Output(), `{"id":9007199254740993}`) })
	}

	// The metrics' address stands for the user's own site.
	site := "http://" + s.MetricsAddress
	page.do("tick", "Browser")
	page.see("#origin-hint", "--allow-origin")
	code := page.do("evaluate", `snippet.textContent`)
	if outcome := page.do("runOn", site+"/metrics", code, token); !strings.Contains(outcome, "Failed to fetch") || !strings.Contains(code, "--allow-origin") {
		t.Errorf("another site's page got %s from:\n%s", outcome, code)
	}
	s.RestartWith(j.DB.URL, "--token", token, "--allow-origin", site)
	if outcome := page.do("runOn", site+"/metrics", code, token); !strings.Contains(outcome, `{"id":9007199254740993}`) {
		t.Errorf("an allowed page got %s from:\n%s", outcome, code)
	}
	page.expect(`location.search + location.hash + document.cookie + localStorage.length + sessionStorage.length`, "00")
	page.expect(`JSON.stringify(history.state).includes("for-pages")`, "false")
}

func TestConsoleAsksAgainWhenItsTokenExpires(t *testing.T) {
	t.Parallel()
	secret, j := strings.Repeat("5e", 32), harness.NewJobs(t)
	j.Add(2)
	page := openConsole(harness.Serve(t, "table", j.DB.URL, "--jwt-secret", secret), "/wax/")
	unlock := func(id, ttl string) {
		page.do("fill", "Token", harness.MustRun(t, "token", "tables=jobs&allow=history&where.id="+id, "--ttl", ttl, "--jwt-secret", secret))
		page.do("click", "Unlock")
	}

	page.do("choose", "Start", "At the oldest held")
	page.do("click", "Subscribe")
	unlock("2", "2s")
	page.do("press", "#field-tables")
	page.see("#token-prompt .problem", "expired; enter a new one")
	page.expect(`document.activeElement.id`, "field-tables")
	page.see("#stream-state", "Needs a token")
	page.awaitTexts("#stream-problem, #status-problem", "", "")
	j.DB.Do("DELETE FROM jobs")
	unlock("2", "3s")
	page.awaitRows("title", "insert public.jobs", "delete public.jobs")
	page.awaitRows("position", "2", "4")

	page.see("#stream-state", "Needs a token")
	unlock("1", "1h")
	page.awaitRows("position", "1", "3")
	page.see("#stream-state", "Live")
}

func TestConsoleDoesNotLookSubscribedBeforeItIs(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	page := openConsole(j.Serve(), "/wax/")
	release := j.DB.Hold("SELECT pgfeed.lock_log()")
	j.Add(1)
	page.do("click", "Subscribe")
	page.see("#stream-state", "Not subscribed")
	page.see("#stream-problem", "will not come")
	release()
	page.see("#stream-state", "Live")
}

func TestConsoleFitsIOTAAndIndexers(t *testing.T) {
	t.Parallel()
	i := harness.NewIOTAChain(t, pgtest.New(t), iotasim.Of2026)
	stakes := iotasim.Checkpoint{iotasim.Stake(iotasim.Users[0]), iotasim.Stake(iotasim.Users[1])}
	i.AddCheckpoints(slices.Clone(stakes), slices.Clone(stakes))
	page := openConsole(i.Serve(), "/wax/")

	page.do("fill", "Senders", "0xa11ce")
	page.do("choose", "Start", "At a checkpoint")
	page.do("fill", "Checkpoint", "1")
	page.do("click", "Subscribe")
	page.awaitRows("title", "transaction", "event")
	page.do("tick", "event")
	page.do("fill", "Event types", "0x3::validator")
	page.do("click", "Subscribe")
	const staked = "0x3::validator::StakingRequestEvent · staker_address: 0xa11ce · amount: 1000000000"
	page.awaitRows("detail", staked)
	page.awaitRows("standing", "final")

	cut := iotasim.Stake(iotasim.Users[0])
	cut.Events[0].BCS = cut.Events[0].BCS[:3]
	i.AddCheckpoints(iotasim.Checkpoint{cut})
	page.see("#events .detail", "StakingRequestEvent · not decoded: ")
	page.do("fill", "Senders", "")
	page.do("click", "Filter by a field")
	page.do("fill", "Field", "staker_address")
	page.do("fill", "Values", "0xb0b")
	page.do("click", "Subscribe")
	page.awaitRows("detail", strings.Replace(staked, "a11ce", "b0b", 1))

	checkIndexerRows(t, page)
}

func checkIndexerRows(t *testing.T, page consolePage) {
	db := pgtest.New(t)
	writer, err := indexersim.New(t.Context(), db.Pool, indexersim.Ponder)
	must(t, err)
	pay := func(to string, amount uint64) indexersim.Row {
		return indexersim.Row{Table: "transfers", Sender: "alice", Recipient: to, Amount: amount}
	}
	must(t, writer.Commit(t.Context(), indexersim.Block{pay("bob", math.MaxUint64)}, indexersim.Block{pay("bob", 2), pay("carol", 3), pay("bob", 4)}))
	page.do("open", "http://"+harness.Serve(t, "ponder", db.URL, "--public", "--wake", "poll").Address+"/wax/")
	page.do("fill", "Tables", "transfers")
	page.do("click", "Filter by a column")
	page.do("fill", "Column", "recipient")
	page.do("fill", "Values", "bob")
	page.do("choose", "Start", "At a block")
	page.do("fill", "Block", "1000")
	page.do("click", "Subscribe")
	page.awaitRows("standing", "pending", "pending", "pending")
	page.see("#events .detail", "amount: 18446744073709551615")

	// The new branch has the first row of the block too.
	must(t, writer.Fork(t.Context(), 1001, indexersim.Block{pay("bob", 2), pay("bob", 5)}))
	page.awaitRows("standing", "pending", "orphaned", "", "pending", "pending")
	page.see(`[data-standing="orphaned"]`, "amount: 4")
	page.awaitTexts("#event-count", "4 received")
}
