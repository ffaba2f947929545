package clients_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestEventSourceResumesByItself(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(5)
	s := c.Serve()
	// The page's origin is not the stream's.
	browser := harness.InBrowser(t, "http://"+s.MetricsAddress+"/metrics",
		`new EventSource("http://`+s.Base()+`/stream?start_block=1000").onmessage = (message) => console.log(message.data)`)
	awaitChain := func() {
		t.Helper()
		eventually(t, "the browser has the chain", func() bool {
			var held ledger.Ledger
			for line := range strings.Lines(browser.Output()) {
				if message, err := ledger.Parse([]byte(line)); err == nil && !message.Retry {
					must(t, held.Apply(message))
				}
			}
			return held.Differs(c.From(0)) == nil
		})
	}

	awaitChain()
	_ = s.End(syscall.SIGTERM)
	c.ForkAt(1003)
	c.Pay(4)
	s.Start()
	awaitChain()
}
