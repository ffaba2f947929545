// Package demo has what "pgfeed demo" writes and prints for each kind of source.
package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

const lastCommitPatience = time.Second

// Show is a simulated writer, and a way to watch it.
type Show struct {
	// Indexer describes the tables of that source, and is nil for any other.
	Indexer *indexer.Config

	// commit is called at each interval.
	commit   func(context.Context) error
	interval time.Duration
	// watched is the subscription whose events are printed.
	watched url.Values
	// examples are subscriptions to try, as query strings.
	examples []string
	describe func(*reader.Event) string
}

// Where is how to reach the demo's server.
type Where struct {
	// Base is as in http://127.0.0.1:8080/wax, and Metrics is an address.
	Base, Metrics string
	DatabaseURL   string
	// Program is how this user runs pgfeed.
	Program string
	// QueueToken is empty if the user has chosen it.
	QueueToken string
	// NeedsToken says that the user has closed the streams with a token.
	NeedsToken bool
}

// Introduce prints what to try.
func (s Show) Introduce(out io.Writer, at Where) {
	var text strings.Builder
	fmt.Fprintf(&text, "\npgfeed is running. Open %s/ in a browser, or try in another terminal:\n\n", at.Base)
	curl := "curl"
	if at.NeedsToken {
		curl += ` -H "Authorization: Bearer $PGFEED_TOKEN"`
		text.WriteString("  export PGFEED_TOKEN=YOUR_TOKEN\n")
	}
	for _, example := range s.examples {
		fmt.Fprintf(&text, "  %s -N '%s/stream?%s'\n", curl, at.Base, example)
	}
	fmt.Fprintf(&text, "  %s '%s/events?from=oldest&limit=2'\n  %[1]s %[2]s/status\n  curl http://%s/metrics\n", curl, at.Base, at.Metrics)
	fmt.Fprintf(&text, "  %s tail '%s/stream?%s'\n\nAnd a work queue:\n\n", at.Program, at.Base, s.examples[0])
	fmt.Fprintf(&text, "  export PGFEED_QUEUE_TOKEN=%s\n", cmp.Or(at.QueueToken, "YOUR_QUEUE_TOKEN"))
	fmt.Fprintf(&text, "  %s queue create '%s/_queue/work?%s'\n  %[1]s queue watch %[2]s/_queue/work\n", at.Program, at.Base, s.examples[0])
	fmt.Fprintf(&text, "\nIts database, for psql, doctor or a program of yours:\n\n  export PGFEED_DATABASE_URL='%s'\n", at.DatabaseURL)
	watched, _ := url.QueryUnescape(s.watched.Encode()) // What was just escaped unescapes.
	_, _ = fmt.Fprintf(out, "%s\nCtrl-C stops it and removes the database. These are the events for %s:\n\n", &text, watched)
}

// Write commits until ctx ends. The user may do anything to the tables, so a commit that fails is only reported.
func (s Show) Write(ctx context.Context, out io.Writer) error {
	// A commit that is cut short holds up the closing of its pool, but one that waits for the user's lock would never end.
	committing, release := pause.Grace(ctx, lastCommitPatience)
	defer release()

	setbacks := setbacks{out: out, of: "writer"}
	for ticks := time.Tick(s.interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if err := s.commit(committing); err != nil && ctx.Err() == nil {
			setbacks.report("cannot commit, and keeps trying", err)
		}
	}
}

// Watch prints a line for each event, until ctx ends or out is closed. When its stream ends, as a TRUNCATE makes it, it starts another.
func (s Show) Watch(ctx context.Context, out io.Writer, hub *fanout.Hub) error {
	setbacks := setbacks{out: out, of: "stream"}
	for {
		ended, err := s.printStream(ctx, out, hub)
		if err != nil || ctx.Err() != nil {
			return err
		}
		setbacks.report("has ended, and starts again from now", ended)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(s.interval):
		}
	}
}

// printStream prints the events of one subscription. It returns the error that has ended that, or else the output's.
func (s Show) printStream(ctx context.Context, out io.Writer, hub *fanout.Hub) (ended, err error) {
	subscription, ended := hub.Subscribe(ctx, reader.Request(s.watched))
	if ended != nil {
		return ended, nil
	}
	defer subscription.Close()
	for event, ended := range subscription.All(ctx) {
		if ended != nil || ctx.Err() != nil {
			return ended, nil
		}
		if event.Type == reader.TypeSubscribed || event.Type == reader.TypeProgress {
			continue
		}
		if _, err := fmt.Fprintf(out, "%-11s %s\n", event.Type, s.describe(event)); err != nil {
			return nil, err
		}
	}
	return fanout.ErrEnded, nil
}
