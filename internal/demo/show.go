// Package demo has what "pgfeed demo" writes and prints for each kind of source.
package demo

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/reader"
)

// Show is a simulated writer, and a way to watch it.
type Show struct {
	// commit is called at each interval.
	commit   func(context.Context) error
	interval time.Duration
	// watched is the subscription whose events are printed.
	watched url.Values
	// examples are subscriptions to try, as query strings.
	examples []string
	describe func(*reader.Event) string
}

// Introduce prints what to try. Base is the address and the name, as in "127.0.0.1:8080/wax".
func (s Show) Introduce(out io.Writer, base, metricsAddress string) {
	var text strings.Builder
	text.WriteString("\npgfeed is running. Try, in another terminal:\n\n")
	for _, example := range s.examples {
		fmt.Fprintf(&text, "  curl -N 'http://%s/stream?%s'\n", base, example)
	}
	fmt.Fprintf(&text, "  pgfeed tail 'ws://%s/stream?%s'\n", base, s.examples[0])
	fmt.Fprintf(&text, "  curl 'http://%s/events?from=oldest&limit=2'\n", base)
	fmt.Fprintf(&text, "  curl http://%s/status\n  curl http://%s/metrics\n", base, metricsAddress)
	watched, _ := url.QueryUnescape(s.watched.Encode()) // What was just escaped unescapes.
	_, _ = fmt.Fprintf(out, "%s\nCtrl-C stops it and removes the database. These are the events for %s:\n\n", &text, watched)
}

// Write commits until ctx ends.
func (s Show) Write(ctx context.Context) error {
	for ticks := time.Tick(s.interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		// A commit that is cut short would hold up the closing of its pool.
		if err := s.commit(context.WithoutCancel(ctx)); err != nil {
			return fmt.Errorf("the simulated writer: %w", err)
		}
	}
}

// Watch prints a line for each event, until ctx ends.
func (s Show) Watch(ctx context.Context, out io.Writer, hub *fanout.Hub) error {
	subscription, err := hub.Subscribe(ctx, reader.Request(s.watched))
	if err != nil {
		return err
	}
	defer subscription.Close()
	for {
		events, err := subscription.Next(ctx)
		if err != nil {
			return err
		}
		for _, event := range events {
			if event.Type == reader.TypeSubscribed || event.Type == reader.TypeProgress {
				continue
			}
			if _, err := fmt.Fprintf(out, "%-11s %s\n", event.Type, s.describe(event)); err != nil {
				return err
			}
		}
	}
}
