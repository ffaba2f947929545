package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
)

const workQueue = "/wax/_queue/work"

func TestStallIsReportedOnceEachTimeItBegins(t *testing.T) {
	t.Parallel()
	stalled := func(reason string) string { return fmt.Sprintf(`{"type":"nop","stalled":true,"reason":%q}`, reason) }
	answers := []string{stalled("locked"), stalled("locked"), stalled("locked"), `{"type":"nop"}`, stalled("revoked"), oneItem}
	var pulls atomic.Int64
	base := listen(t, socket(func(message object) []string {
		if message["type"] != "pull" {
			return nil
		}
		return []string{answers[pulls.Add(1)-1]}
	}))

	var reports []string
	const wait = 300 * time.Millisecond
	options := client.Options{SilenceTimeout: 3 * wait, OnRetry: func(err error, _ time.Duration) {
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Retry {
			reports = append(reports, refusal.Message)
		}
	}}
	ctx, cancel := patient(t)
	defer cancel()
	began := time.Now()
	if err := followers["Watch"].first(ctx, base, options); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(reports, "; "); got != "the queue is stalled: locked; the queue is stalled: revoked" {
		t.Errorf("the reports are %q", got)
	}
	if took := time.Since(began); took < 4*wait {
		t.Errorf("four pulls on a stalled queue took only %s", took)
	}
}

func TestStatusSaysThatAQueueIsStalled(t *testing.T) {
	t.Parallel()
	base := listen(t, respond(200, `{"id":"work","stalled":true,"error":{"code":"unavailable","message":"locked","retry":true}}`))
	queues, err := client.ListQueues(t.Context(), base+workQueue, client.Options{})
	if err != nil || !queues[0].Stalled || !queues[0].Error.Retry {
		t.Errorf("got %+v, %v", queues, err)
	}
}

func TestBatchOnItsWayToACancelledWatchIsGivenBack(t *testing.T) {
	t.Parallel()
	ctx, cancel := patient(t)
	defer cancel()
	told := make(chan object, 1)
	base := listen(t, socket(func(message object) []string {
		switch message["type"] {
		case "pull":
			cancel()
		case "cancel":
			return []string{oneItem}
		default:
			told <- message
		}
		return nil
	}))
	if err := followers["Watch"].first(ctx, base, client.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("it ended with %v", err)
	}
	select {
	case message := <-told:
		if message["type"] != "nack" || message["attempted"] != false {
			t.Errorf("it sent %v", message)
		}
	case <-time.After(30 * time.Second):
		t.Error("it sent nothing")
	}
}

func TestCancelledWatchDoesNotWaitLongForASilentServer(t *testing.T) {
	t.Parallel()
	for _, unanswered := range []string{"pull", "ack"} {
		ctx, cancel := patient(t)
		base := listen(t, socket(func(message object) []string {
			if message["type"] == unanswered {
				cancel()
				return nil
			}
			return []string{oneItem}
		}))
		began := time.Now()
		for batch, err := range client.Watch(ctx, base+workQueue, 1, client.Options{SilenceTimeout: time.Minute}) {
			if err == nil {
				err = batch.Ack()
			}
			if !errors.Is(err, context.Canceled) || time.Since(began) > 15*time.Second {
				t.Errorf("an unanswered %s got %v after %s", unanswered, err, time.Since(began))
			}
		}
		cancel()
	}
}

func TestAckSucceedsOnlyOnItsOwnAnswer(t *testing.T) {
	t.Parallel()
	ctx, cancel := patient(t)
	defer cancel()
	for batch, err := range client.Watch(ctx, listen(t, always(oneItem))+workQueue, 1, client.Options{}) {
		if err != nil {
			t.Fatal(err)
		}
		if batch.NackWith(client.Nack{Delay: new(31 * 24 * time.Hour)}) == nil {
			t.Error("a delay that the server refuses was sent")
		}
		if err := batch.Ack(); err == nil || !strings.Contains(err.Error(), `ack with "items"`) {
			t.Errorf("the ack got %v", err)
		}
		break
	}
}
