package forward

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

const (
	// A rejected item waits between these, if its queue has no back-off. No failed item waits less than the first.
	shortestDelay = time.Second
	longestDelay  = time.Minute

	// A slot pauses after a send that found the destination unavailable, for as long as the outage has lasted.
	shortestPause = 250 * time.Millisecond
	longestPause  = 5 * time.Second
	// searchPause is the longest while the destination answers, since other items may get another answer.
	searchPause = 2 * time.Second

	// spareTime is the most that is left to other items in each round of retries.
	spareTime = 30 * time.Second
	// maxWaiting bounds the unavailable items that are remembered.
	maxWaiting = 100_000
	// forgetAfter is when an overdue item is taken to have gone to another forwarder.
	forgetAfter = time.Minute
)

// rejectedDelay is how long a rejected item waits, or 0 to leave that to its queue. A Retry-After
// only lengthens the wait, since a short one would use up the attempts sooner than the queue means to.
func rejectedDelay(queueBackoff string, attempt int, retryAfter time.Duration) time.Duration {
	delay, longest := shortestDelay, longestDelay
	firstText, longestText, hasBackoff := strings.Cut(queueBackoff, "..")
	if hasBackoff {
		// The server has written these with the same library.
		delay, _ = str2duration.ParseDuration(firstText)
		longest, _ = str2duration.ParseDuration(longestText)
	}
	for ; attempt > 1 && delay < longest; attempt-- {
		delay = min(2*delay, longest)
	}
	if hasBackoff && retryAfter <= delay {
		return 0
	}
	return max(delay, retryAfter)
}

// pauseAfter is how long a slot stays unused after an unavailable send.
// A Retry-After may concern only one tenant, so it holds up other items no longer than longestPause.
func pauseAfter(failed destination.Failure, outageAge time.Duration) time.Duration {
	longest := searchPause
	if failed.IsUnreachable {
		longest = longestPause
	}
	return max(shortestPause, min(outageAge, longest), min(failed.RetryAfter, longestPause))
}

// waitingItems spaces the retries of unavailable items, which the queue cannot do since they use up no attempt.
type waitingItems struct {
	mu      sync.Mutex
	items   map[int64]waitingItem
	sweptAt time.Time
}

type waitingItem struct{ since, due time.Time }

// delay returns how long an item waits: as long again as it or the destination has been unavailable.
//
// The queue offers retries before all other items, so retries that came due as fast as they are sent
// would starve those. The limit of the wait is therefore more than it takes to retry every waiting item, at perItem each.
func (w *waitingItems) delay(id int64, outageAge, retryAfter, perItem time.Duration) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if now.Sub(w.sweptAt) > forgetAfter {
		maps.DeleteFunc(w.items, func(_ int64, item waitingItem) bool { return now.Sub(item.due) > forgetAfter })
		w.sweptAt = now
	}
	item, isKnown := w.items[id]
	if !isKnown {
		item.since = now
	}
	delete(w.items, id)

	round := time.Duration(len(w.items)) * perItem
	limit := max(longestPause, round+min(round, spareTime))
	delay := max(shortestDelay, retryAfter, min(max(now.Sub(item.since), outageAge), limit))
	if len(w.items) < maxWaiting {
		w.items[id] = waitingItem{since: item.since, due: now.Add(delay)}
	}
	return delay
}

func (w *waitingItems) forget(id int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.items, id)
}
