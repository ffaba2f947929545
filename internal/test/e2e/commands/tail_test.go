package commands_test

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestTailCarriesOnFromItsCursorFile(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	s, cursorFile := c.Serve(), filepath.Join(t.TempDir(), "cursor")
	var held ledger.Ledger
	for round := range 3 {
		c.Pay(5)
		tail := harness.Background(t, harness.Pgfeed(t, "tail", "http://"+s.Base()+"/stream?start_block=1000", "--cursor-file", cursorFile))
		eventually(t, "tail has caught up", func() bool { return strings.Contains(tail.Output(), `"live":true`) })
		must(t, tail.End(os.Interrupt))
		// Standard error is in the output too, and anything on it would fail to parse.
		for line := range strings.Lines(tail.Output()) {
			message, err := ledger.Parse([]byte(line))
			must(t, err)
			must(t, held.Apply(message))
		}
		must(t, held.Differs(c.From(0)))
		c.ForkAt(c.Head - 1)
		if round == 1 {
			must(t, os.WriteFile(cursorFile, []byte("\uFEFF "+held.Cursor+"\r\n\r\n"), 0o600))
		}
	}

	must(t, os.WriteFile(cursorFile, []byte("my notes"), 0o600))
	harness.MustFail(t, "cursor: it is damaged", "tail", s.Base(), "--cursor-file", cursorFile)
	if kept, _ := os.ReadFile(cursorFile); string(kept) != "my notes" {
		t.Errorf("the file became %q", kept)
	}
}

func TestTailLeavesQuietlyWhenItsPipeCloses(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(1)
	out, in, err := os.Pipe()
	must(t, err)
	command := harness.Pgfeed(t, "tail", c.Serve().Base())
	command.Stdout = in
	tail := harness.Background(t, command)
	must(t, in.Close())
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, errors.Join(err, out.Close()))
	c.Pay(1)
	if err := tail.Wait(pgtest.Context(t)); err != nil || tail.Output() != "" {
		t.Errorf("it ended with %v and %q", err, tail.Output())
	}
}

func TestTailShowsItsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(50)
	events := filepath.Join(t.TempDir(), "events")
	command := harness.Pgfeed(t, "tail", c.Serve().Base()+"?from=oldest")
	// script gives the command a terminal, and copies what appears on it.
	line := "exec " + command.Path + " tail '" + command.Args[2] + "' > " + events
	command.Path, command.Args = harness.NeedProgram(t, "script"), []string{"script", "--quiet", "--flush", "--command", line, os.DevNull}
	terminal := harness.Background(t, command)

	var printed []byte
	eventually(t, "tail has caught up", func() bool {
		printed, _ = os.ReadFile(events)
		return strings.Contains(string(printed), `"live":true`)
	})
	eventually(t, "the bar shows", func() bool { return strings.Contains(terminal.Output(), "catching up") })
	if !strings.Contains(terminal.Output(), "[0s:") || strings.Contains(string(printed), "catching up") {
		t.Errorf("the terminal shows %q", terminal.Output())
	}
}
