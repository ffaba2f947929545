package hub

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// wakeAll wakes subscribers on as many cores as they can keep busy, and returns
// when all are woken. A consumer may write to its socket when it is woken, so
// this is where a commit is sent out. The caller holds no mutex.
//
// The calling goroutine takes part, so a lone subscriber costs no hand-off.
func wakeAll(subscriptions []*Subscription) {
	// A share is worth starting a goroutine for, and small enough for all to end together.
	const share = 16
	for i := 0; len(subscriptions) > 1 && i < len(subscriptions); i++ {
		if ready := subscriptions[i].onReady.Load(); ready != nil {
			(*ready)()
		}
	}
	var taken atomic.Int64
	work := func() {
		for {
			end := int(taken.Add(share))
			if end-share >= len(subscriptions) {
				return
			}
			for _, s := range subscriptions[end-share : min(end, len(subscriptions))] {
				s.wake()
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(subscriptions)/share) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}
