package graphql_test

import (
	"bytes"
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/reader"
)

func TestErrorThatDoesNotPassClosesWithItsReason(t *testing.T) {
	onBothSubprotocols(t, func(t *testing.T, subprotocol string) {
		r := newRig(t, settings{stallTimeout: time.Second}, fanout.Options{MaxSubscribers: 1})
		c := r.connect(subprotocol)
		c.startQuiet("1")
		c.start("2", quiet)
		c.closesAtOnce(websocket.StatusTryAgainLater, "too_many_subscribers")
		r.awaitFreeSlot()
	})
}

func TestLegacyOperationsMayComeBeforeTheHandshake(t *testing.T) {
	t.Parallel()
	r := newGuardedRig(t)
	c, _ := r.dial(legacy, "", nil)
	c.start("1", "{ source }")
	c.stop("1")
	c.start("2", quiet)
	c.send(object{"type": "connection_init", "payload": object{"token": "right"}})
	for _, want := range []string{"connection_ack", "data", "complete", "data"} {
		c.expect(want)
	}

	for count, query := range map[int]string{201: quiet, 2: strings.Repeat(" ", 3<<20)} {
		c, _ = r.dial(legacy, "", nil)
		for id := range count {
			c.start(id, query)
		}
		c.closesAtOnce(4401, "connection_init")
	}
}

// faultySource makes every subscriber's second read fail with an error that may pass.
type faultySource struct {
	driver.Source
	faults *atomic.Int64
}

func (s faultySource) Open(request driver.Query) (driver.Reader, error) {
	opened, err := s.Source.Open(request)
	return &faultyReader{Reader: opened, faults: s.faults}, err
}

type faultyReader struct {
	driver.Reader
	faults *atomic.Int64
	reads  int
}

func (r *faultyReader) Read(ctx context.Context, after reader.Cursor, maxBytes int) (driver.Batch, error) {
	r.reads++
	if r.reads == 2 {
		r.faults.Add(1)
		return driver.Batch{}, &reader.Error{Code: reader.CodeUnavailable, Retry: true, Message: "not now"}
	}
	return r.Reader.Read(ctx, after, maxBytes)
}

// The client selects no cursor, so only the server can keep it from starting over.
func TestOperationCarriesOnAfterAnErrorThatPasses(t *testing.T) {
	onBothSubprotocols(t, func(t *testing.T, subprotocol string) {
		var faults atomic.Int64
		r := newRigOn(t, settings{}, fanout.Options{}, func(source reader.Source) reader.Source { return faultySource{source.(driver.Source), &faults} })
		large := iotasim.Pay(iotasim.Users[1])
		large.BCS = bytes.Repeat([]byte("large"), 4000)
		for range 4 {
			r.commit(large)
		}
		c := r.connect(subprotocol)
		c.start("1", `subscription { stream(startCheckpoint: 1, types: TRANSACTION) { __typename ... on TransactionBlock { txSeq } } }`)
		var got []string
		for len(got) < 5 {
			if message := c.next().Get("payload.data.stream"); message.Get("__typename").Str != "Progress" {
				got = append(got, cmp.Or(message.Get("txSeq").Raw, message.Get("__typename").Str))
			}
		}
		if strings.Join(got, " ") != "Subscribed 1 2 3 4" || faults.Load() == 0 {
			t.Errorf("got %v through %d faults", got, faults.Load())
		}
	})
}

// IOTA's own fields have no message that says when they have started.
func TestOperationFromNowDoesNotWaitUnseen(t *testing.T) {
	onBothSubprotocols(t, func(t *testing.T, subprotocol string) {
		r := newRig(t, settings{stallTimeout: time.Hour}, fanout.Options{MaxSubscribers: 1})
		c := r.connect(subprotocol)
		c.startQuiet("1")
		c.start("2", `subscription { transactions { __typename } }`)
		c.closesAtOnce(websocket.StatusTryAgainLater, "too_many_subscribers")
	})
}
