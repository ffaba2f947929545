package clients_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// consolePage is the console in a browser, which takes the steps of testdata/node/console.js.
type consolePage struct {
	t       *testing.T
	steps   *json.Encoder
	answers *json.Decoder
}

func openConsole(s *harness.Server, path string) consolePage {
	return openConsoleAt(s.T, s.Address+path)
}

// openConsoleAt also fails the test for a page error, or a request that leaves the server's prefix.
func openConsoleAt(t *testing.T, address string) consolePage {
	link := harness.OpenConsolePage(t)
	page := consolePage{t, json.NewEncoder(link), json.NewDecoder(link)}
	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		if faults := page.do("faults"); faults != "" {
			t.Error(faults)
		}
	})
	page.do("open", "http://"+address)
	return page
}

func (p consolePage) do(step ...string) string {
	p.t.Helper()
	var answer struct{ Value, Error string }
	must(p.t, p.steps.Encode(step))
	must(p.t, p.answers.Decode(&answer))
	if answer.Error != "" {
		p.t.Fatalf("%q: %.4000s", step, answer.Error)
	}
	return answer.Value
}

func (p consolePage) see(selector, text string) {
	p.t.Helper()
	p.do("see", fmt.Sprintf("%s:has-text(%q)", selector, text))
}

func (p consolePage) expect(expression, want string) {
	p.t.Helper()
	if got := p.do("evaluate", expression); got != want {
		p.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// await waits until an expression has a value, and shows the last that it had if it never does.
func (p consolePage) await(expression, want string) {
	p.t.Helper()
	var got string
	defer func() {
		if got != want {
			p.t.Logf("it is %q", got)
		}
	}()
	eventually(p.t, fmt.Sprintf("%s is %q", expression, want), func() bool {
		got = p.do("evaluate", expression)
		return got == want
	})
}

// awaitTexts waits until the elements that a selector finds read as wanted.
func (p consolePage) awaitTexts(selector string, want ...string) {
	p.t.Helper()
	p.await(fmt.Sprintf(`[...document.querySelectorAll(%q)].map((found) => found.textContent).join("|")`, selector), strings.Join(want, "|"))
}

// awaitRows waits until one cell of every row, oldest first, reads as wanted.
func (p consolePage) awaitRows(cell string, want ...string) {
	p.t.Helper()
	newestFirst := slices.Clone(want)
	slices.Reverse(newestFirst)
	p.awaitTexts("#events ."+cell, newestFirst...)
}

// expectFitsAPhone checks at 320 px that nothing sticks out, that no figure is hidden or cut, and that no chart's value touches its caption.
func (p consolePage) expectFitsAPhone() {
	p.t.Helper()
	p.do("resize", "320")
	p.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
	p.expect(`[...document.querySelectorAll("div:not([hidden]) > :is(dt, dd)")].filter((figure) => !figure.checkVisibility() ||
		figure.scrollWidth > figure.clientWidth || figure.getBoundingClientRect().right > innerWidth).map((figure) => figure.textContent)`, "")
	p.expect(`[...document.querySelectorAll(".chart")].every((chart) => {
		const [value, caption] = ["b", "small"].map((part) => chart.querySelector(part).getBoundingClientRect());
		return caption.top >= value.bottom || caption.left >= value.right + 6;
	})`, "true")
	p.do("resize", "1280")
}
