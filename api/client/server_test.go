package client_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

func TestGoClientNoticesASilentLink(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(1)
	link := pgtest.NewLink(t, c.ServeInProcess(harness.Options{}).Address)
	var retries atomic.Int64
	options := client.Options{HTTPClient: launch.HTTP, SilenceTimeout: time.Second, OnRetry: func(error, time.Duration) { retries.Add(1) }}

	var blocks []int64
	for event, err := range client.Stream(pgtest.Context(t), link.Address+"/wax?from=oldest", options) {
		must(t, err)
		if event.Type != "trace" {
			continue
		}
		blocks = append(blocks, event.BlockNum)
		if len(blocks) == 2 {
			break
		}
		link.Sever()
		link.Mend()
		c.Pay(1)
	}
	if blocks[1] != 1001 || retries.Load() == 0 {
		t.Errorf("got blocks %v after %d retries", blocks, retries.Load())
	}
}

func TestGoClientTakesURLsAsPeopleHaveThem(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(20)
	s := c.ServeInProcess(harness.Options{})
	first := func(url string) (client.Event, error) {
		for event, err := range client.Stream(pgtest.Context(t), url, client.Options{HTTPClient: launch.HTTP}) {
			if err != nil || event.Type == "trace" {
				return event, err
			}
		}
		return client.Event{}, io.EOF
	}

	for _, url := range []string{"ws://%/stream", "http://%/stream", " HTTP://%/stream/", "%", "http://%/"} {
		if event, err := first(strings.Replace(url, "%", s.Base(), 1) + "?accounts=Alice, bob,&start_block=1004\n"); err != nil || event.BlockNum != 1004 {
			t.Errorf("%q got block %d, %v", url, event.BlockNum, err)
		}
	}
	_, err := first(s.Base() + "?start_block=7")
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Code != reader.CodeHistoryUnavailable || refusal.Oldest != 1000 {
		t.Errorf("got %v", err)
	}
	for url, mentions := range map[string]string{
		"ftp://" + s.Base():       "must look like",
		s.Address + "/eos":        "/wax/stream",
		s.MetricsAddress + "/wax": "404",
	} {
		if _, err := first(url); err == nil || !strings.Contains(err.Error(), mentions) {
			t.Errorf("%s got %v", url, err)
		}
	}
}

func TestGoWorkerAcksAfterItIsCancelled(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.ServeInProcess(harness.Options{})
	s.Manage(201, "PUT", "/work?ack_timeout=1h", "")
	j.Add(2)
	j.AwaitItems(2)

	ctx, cancel := context.WithCancel(pgtest.Context(t))
	defer cancel()
	var last error
	for batch, err := range client.Watch(ctx, s.Base()+"/_queue/work", 1, harness.QueueClient) {
		last = err
		if err == nil {
			cancel()
			must(t, batch.Extend())
			must(t, batch.Ack())
		}
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("it ended with %v", last)
	}
	s.Watch("work").Pull(9).Want("2/1")
}

func TestGoWorkerLearnsThatItsLeaseIsLost(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.ServeInProcess(harness.Options{})
	s.Manage(201, "PUT", "/work?ack_timeout=1h", "")
	j.Add(1)
	isLost := func(err error) bool {
		refusal, ok := errors.AsType[*client.Error](err)
		return ok && refusal.Code == reader.CodeLeaseExpired
	}

	options := harness.QueueClient
	options.OnRetry = func(err error, _ time.Duration) { t.Errorf("it lost its connection: %v", err) }
	var extending sync.WaitGroup
	defer extending.Wait()
	for batch, err := range client.Watch(pgtest.Context(t), s.Base()+"/_queue/work", 1, options) {
		must(t, err)
		must(t, batch.Extend())
		if batch.Lease != time.Hour {
			t.Errorf("the lease lasts %s", batch.Lease)
		}
		if batch.Items[0].Attempt == 1 {
			j.DB.Do("UPDATE pgfeed.queue_items SET leased_until = now()")
			if err := batch.Extend(); !isLost(err) {
				t.Errorf("extending a lost lease got %v", err)
			}
			continue
		}

		// These run through the nack or the ack, and beyond the body.
		for range 3 {
			extending.Go(func() {
				err := batch.Extend()
				for err == nil {
					err = batch.Extend()
				}
				if !isLost(err) {
					t.Errorf("extending in the background ended with %v", err)
				}
			})
		}
		must(t, batch.Extend())
		if batch.Items[0].Attempt == 5 {
			must(t, batch.Ack())
			break
		}
	}
}
