package fanout

import "sync/atomic"

// activity has the counts that are read back, which a Prometheus metric does not offer.
type activity struct {
	subscribers, delivered atomic.Int64
}

// Activity returns how many subscriptions are open, and how many events and
// forks the hub has handed out since it was made. It asks no database.
func (h *Hub) Activity() (subscribers, delivered int64) {
	return h.activity.subscribers.Load(), h.activity.delivered.Load()
}
