package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
)

type tailCommand struct {
	URL        string    `arg:"" help:"The stream, such as 'ws://127.0.0.1:8080/wax/stream?accounts=alice'."`
	CursorFile string    `type:"path" placeholder:"FILE" help:"Keep the cursor of the last line printed here, and carry on from it."`
	Token      tokenFlag `help:"The server's token, or @FILE. A file is read again for each connection, so a signed token in it can be renewed."`
}

func (c *tailCommand) Run(ctx context.Context) error {
	signal.Ignore(syscall.SIGPIPE)
	options, err := c.Token.options()
	if err != nil {
		return err
	}
	saved, err := openCursorFile(c.CursorFile)
	if err != nil {
		return fmt.Errorf("--cursor-file: %w", err)
	}
	defer saved.close()
	bar := newCatchUpBar()
	defer bar.remove()
	out := newOutput(os.Stdout)
	printing, release := pause.Grace(ctx, readerGrace)
	defer release()

	options.Cursor, options.OnRetry = saved.cursor, func(err error, pause time.Duration) {
		bar.remove()
		reportRetry(err, pause)
	}
	for event, err := range client.Stream(ctx, c.URL, options) {
		if err != nil {
			return ignoreInterrupt(ctx, err)
		}
		bar.makeRoom()
		// The line goes first: a kill in between repeats it, and never loses it.
		_, err := os.Stdout.Write(append(event.JSON, '\n'))
		if err == nil && c.CursorFile != "" {
			// A line that only sits in a pipe is lost if its reader leaves.
			err = out.awaitRead(printing)
		}
		if err != nil {
			return ignoreInterrupt(ctx, err)
		}
		if err := saved.save(event.Cursor); err != nil {
			return fmt.Errorf("--cursor-file: %w", err)
		}
		bar.update(event)
	}
	return nil
}

func reportRetry(err error, pause time.Duration) {
	pause = pause.Round(100 * time.Millisecond)
	if pause == 0 {
		fmt.Fprintf(os.Stderr, "pgfeed: %v; trying again\n", err)
		return
	}
	fmt.Fprintf(os.Stderr, "pgfeed: %v; trying again in %s\n", err, pause)
}
