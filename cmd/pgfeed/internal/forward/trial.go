package forward

import (
	"context"
	"slices"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
)

const (
	// trialBatch is the size of a trial's pulls, and so the most items that it sends.
	trialBatch = 100
	// asideDelay keeps items out of a trial's next pulls. A trial that finds no others gets them again.
	asideDelay = 3 * time.Second
	// widening is how much wider a trial is than the last, while the probe passes.
	widening = 4
)

// trial looks for an item that gets through while the destination is down. It pulls
// past items that have failed, so that those which always fail cannot hide the others.
type trial struct {
	*watcher
	permit   permit
	pullSize int
	// wanted is the latest failure at which it stops looking. The zero time wants untried items.
	wanted time.Time
	// aside has the items that it has passed over, and oldestAside the earliest of their failures.
	aside       map[int64]bool
	oldestAside time.Time
}

func (w *watcher) newTrial(permit permit, pullSize int) *trial {
	t := &trial{watcher: w, permit: permit, pullSize: pullSize, aside: map[int64]bool{}}
	if overdue := w.overdue.Swap(nil); overdue != nil {
		t.wanted = *overdue
	}
	return t
}

// take sends those of a batch's items that failed longest ago, or never. It returns false if it wants another batch instead.
func (t *trial) take(ctx context.Context, batch *client.Batch) (done bool) {
	if t.inOrder {
		// The others go back after it, or they might be offered first.
		t.forward(ctx, t.permit, batch, batch.Items[:1])
		return true
	}
	failedAt := make(map[int64]time.Time, len(batch.Items))
	for _, item := range batch.Items {
		failedAt[item.ID] = t.history.lastFailure(item.EventID)
	}
	items := slices.SortedStableFunc(slices.Values(batch.Items), func(a, b client.Item) int { return failedAt[a.ID].Compare(failedAt[b.ID]) })
	oldest := failedAt[items[0].ID]
	if oldest.After(t.wanted) {
		if len(items) == t.pullSize && !t.aside[items[0].ID] {
			return !t.setAside(batch, oldest)
		}
		if len(t.aside) > 0 {
			// Nothing is untried, so the next trial goes back for what this one has passed over.
			t.overdue.Store(&t.oldestAside)
		}
	}

	// Untried items go without the others, so that a delivery comes after those failures and counts against them.
	count := 1
	for count < min(t.permit.width, len(items)) && failedAt[items[count].ID].IsZero() == oldest.IsZero() {
		count++
	}
	if t.giveBack(batch, items[count:], nil) {
		t.forward(ctx, t.permit, batch, items[:count])
		t.planNext(ctx, oldest.IsZero())
	}
	return true
}

func (t *trial) setAside(batch *client.Batch, oldest time.Time) (ok bool) {
	if len(t.aside) == 0 || oldest.Before(t.oldestAside) {
		t.oldestAside = oldest
	}
	for _, item := range batch.Items {
		t.aside[item.ID] = true
	}
	return t.giveBack(batch, batch.Items, new(asideDelay))
}

func (t *trial) giveBack(batch *client.Batch, items []client.Item, delay *time.Duration) (ok bool) {
	ids := make([]int64, len(items))
	for i, item := range items {
		ids[i] = item.ID
	}
	err := batch.NackWith(client.Nack{IDs: ids, Unattempted: true, Delay: delay})
	if err != nil {
		t.reportQueueError(err)
	}
	return err == nil
}

// planNext widens the trials while the items may be at fault. A destination that is away or sheds load gets one at a time.
func (t *trial) planNext(ctx context.Context, foundUntried bool) {
	if t.history.lastFault() == eitherAtFault && t.passesProbe(ctx, t.permit) {
		t.breaker.adjust(t.permit, min(widening*t.permit.width, t.Concurrency, trialBatch), foundUntried)
	} else {
		t.breaker.adjust(t.permit, 1, false)
	}
}
