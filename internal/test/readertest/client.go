// Package readertest drives a source's reader by hand, so that a test decides
// which commits it sees apart.
package readertest

import (
	"errors"
	"math"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

// Client keeps a ledger of one stream. Source and Request apply from the next reconnect.
type Client struct {
	ledger.Ledger
	Source  reader.Source
	Request reader.Request
	// At and State are those of the last batch, and Reads counts the batches.
	At    reader.Cursor
	State driver.State
	Reads int
	// Messages are all that it has had, but for "subscribed" and "progress".
	Messages []ledger.Message

	t      *testing.T
	reader driver.Reader
}

// Open starts the stream that a query string asks for.
func Open(t *testing.T, source reader.Source, query string) (*Client, error) {
	request, err := url.ParseQuery(query)
	pgtest.Must(t, err)
	c := &Client{t: t, Source: source, Request: reader.Request(request)}
	return c, c.start()
}

// Subscribe is Open for a request that must be served.
func Subscribe(t *testing.T, source reader.Source, query string) *Client {
	t.Helper()
	c, err := Open(t, source, query)
	pgtest.Must(t, err)
	return c
}

func (c *Client) start() (err error) {
	if c.reader, err = OpenReader(c.Source, c.Request); err != nil {
		return err
	}
	start, err := c.reader.Start(c.t.Context())
	if err != nil {
		return err
	}
	c.At, c.State = start.End, start.State
	return c.apply(driver.NewSubscribed(start.End, reader.Progress{Final: start.End.Final}, start.Status.Generation))
}

// Reconnect keeps nothing but the text of the last cursor.
func (c *Client) Reconnect() error {
	c.Request["cursor"] = []string{c.Cursor}
	return c.start()
}

func (c *Client) apply(event *driver.Event) error {
	message, err := ledger.Parse(event.JSON)
	if err != nil {
		return err
	}
	if _, isProgress := event.Value.(reader.Progress); !isProgress {
		c.Messages = append(c.Messages, message)
	}
	return c.Apply(message)
}

// Read makes one read. If it brings more events than keep, the client reconnects after those.
func (c *Client) Read(maxBytes, keep int) error {
	batch, err := c.reader.Read(c.t.Context(), c.At, maxBytes)
	c.Reads++
	if err != nil {
		return err
	}
	for i, event := range batch.Events {
		if i == keep {
			return c.Reconnect()
		}
		if err := c.apply(event); err != nil {
			return err
		}
	}
	c.At, c.State = batch.End, batch.State
	return c.apply(driver.NewProgress(batch.End, reader.Progress{Final: min(batch.End.Final, batch.End.WholeBlock())}))
}

// TryDrain reads until there is no more.
func (c *Client) TryDrain() error {
	for {
		if err := c.Read(1<<20, math.MaxInt); err != nil || c.State != driver.More {
			return err
		}
	}
}

// Drain is TryDrain for reads that must succeed.
func (c *Client) Drain() *Client {
	c.t.Helper()
	pgtest.Must(c.t, c.TryDrain())
	return c
}

// Resume reconnects and drains.
func (c *Client) Resume() *Client {
	c.t.Helper()
	pgtest.Must(c.t, c.Reconnect())
	return c.Drain()
}

// Pick returns what the hub would give this client of a tail's events.
func (c *Client) Pick(events []*driver.Event) *ledger.Ledger {
	picked := &Client{}
	for _, event := range pick(c.reader.Matcher(), events) {
		pgtest.Must(c.t, picked.apply(event))
	}
	return &picked.Ledger
}

// CanFollow reports whether the hub could serve this client with a tail's events after a cursor.
func (c *Client) CanFollow(after reader.Cursor, events []*driver.Event) bool {
	filter := c.reader.Matcher()
	_, _, ok := filter.Present(after, events[len(events)-1].Cursor, pick(filter, events))
	return ok
}

// WantForks checks the blocks of all the forks received.
func (c *Client) WantForks(blocks ...int64) {
	c.t.Helper()
	if !slices.Equal(c.Forks, blocks) {
		c.t.Errorf("forks at %v, want %v", c.Forks, blocks)
	}
}

// WantError checks an error's code and words, and returns it.
func WantError(t *testing.T, err error, code reader.Code, mentions string) reader.Error {
	t.Helper()
	coded, ok := errors.AsType[*reader.Error](err)
	if !ok || coded.Code != code || !strings.Contains(coded.Message, mentions) {
		t.Fatalf("got %v, want %s that mentions %q", err, code, mentions)
	}
	return *coded
}

// WantReadOnce checks that the bytes of some rows crossed from Postgres about once.
func WantReadOnce(t *testing.T, what string, received, stored int64) {
	t.Helper()
	if received < stored || received > stored+stored/10 {
		t.Errorf("%s received %d bytes for rows of %d", what, received, stored)
	}
}
