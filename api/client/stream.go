// Package client reads a pgfeed server's streams and queues, and keeps their promise
// through lost connections and restarts.
package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/segmentio/encoding/json"

	"github.com/pgfeed/pgfeed/reader"
)

// Stream yields every message from a URL such as
// ws://localhost:8080/wax/stream?accounts=alice. After any passing failure it
// connects again and resumes by cursor, which shows as another "subscribed".
// A stream with end_at finishes after the message "end".
//
// An error is the last thing yielded: an [*Error] that a retry cannot mend, or
// ctx's. A wrong URL or certificate is one too, but only before the first
// connection, since a gateway answers like that while pgfeed is away.
func Stream(ctx context.Context, streamURL string, options Options) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		to, err := parseStreamTarget(streamURL, options)
		if err != nil {
			yield(Event{}, err)
			return
		}
		options, silence := options, defaultSilence
		if strings.EqualFold(strings.TrimSpace(to.request.Get("progress")), "quiet") {
			silence = quietSilence
		}
		options.SilenceTimeout = cmp.Or(options.SilenceTimeout, silence)
		if options.Cursor != "" {
			to.request.Set("cursor", options.Cursor)
		}
		to.request.Set("type", "subscribe")

		d := &dialer{to: to, options: options}
		err = retry(ctx, options, func(working func()) error {
			return follow(ctx, d, func(event Event) bool {
				to.request.Set("cursor", event.Cursor)
				// Otherwise "now" would move on with each reconnect.
				if event.EndAt != nil {
					to.request.Set("end_at", strconv.FormatInt(*event.EndAt, 10))
				}
				// A stream that fails right after it begins must not retry at full speed.
				if event.Type != reader.TypeSubscribed {
					working()
				}
				return yield(event, nil) && event.Type != reader.TypeEnd
			})
		})
		if err != nil {
			yield(Event{}, err)
		}
	}
}

// follow reads one connection. It returns nil if deliver asks to stop.
func follow(ctx context.Context, d *dialer, deliver func(Event) bool) error {
	l, err := d.dial(ctx)
	if err != nil {
		return err
	}
	defer l.close()
	if err := l.send(d.to.request); err != nil {
		return err
	}
	for {
		message, err := l.receive()
		if err != nil {
			return err
		}
		var decoded Event
		if err := json.Unmarshal(message, &decoded); err != nil {
			return lastingError{fmt.Errorf("the server sent something that is not a pgfeed message: %w", err)}
		}
		if decoded.Type == "error" {
			refusal := &Error{}
			_ = json.Unmarshal(message, refusal) // It has been found to be JSON.
			return refusal
		}
		if decoded.Cursor == "" {
			return lastingError{fmt.Errorf("the server sent a message without a cursor: %.100q", message)}
		}
		decoded.JSON = message
		if !deliver(decoded) {
			return nil
		}
	}
}
