package harness

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Program is a process, or a script in a browser.
type Program interface {
	// Output returns what it has printed so far.
	Output() string
}

// InBrowser runs a script in a page of headless Chromium. What it logs becomes the output.
func InBrowser(t *testing.T, pageURL, script string) Program {
	t.Helper()
	page, log := openPage(t, object{"url": pageURL, "script": script}), new(pageLog)
	pgtest.Run(t, func(ctx context.Context) error {
		context.AfterFunc(ctx, func() { _ = page.Close() })
		_, _ = io.Copy(log, page)
		return nil
	})
	return log
}

type pageLog struct{ Log }

func (l *pageLog) Output() string { return l.String() }

// OpenConsolePage returns a page that takes the steps of testdata/node/console.js.
func OpenConsolePage(t *testing.T) io.ReadWriter { return openPage(t, object{}) }

// openPage uses the one browser of the package's tests, since that takes long to start.
func openPage(t *testing.T, command object) net.Conn {
	t.Helper()
	browser := browserBridge.get(t, NodeCommand(t, "browser.js", NeedProgram(t, "chromium")))
	// The page outlasts the test's context, so that a cleanup can still ask it.
	ctx, closePage := context.WithCancel(context.Background())
	t.Cleanup(closePage)
	command["patienceMs"] = pgtest.Patience.Milliseconds()
	page, err := browser.Open(ctx, command)
	must(t, err)
	return page.Conn
}
