package forward

import (
	"sync"
	"time"
)

// downAfter is how long after a delivery the destination still counts as up, so that one unavailable group is no outage.
const downAfter = 5 * time.Second

// outage is the run of unavailable sends since the last delivery.
type outage struct {
	mu          sync.Mutex
	deliveredAt time.Time
	// began is its first send. It is over at a delivery, or else at ends, by when a further
	// send would have failed if this forwarder still had an item to send.
	began, ends time.Time
	// reported is set once the log has said that the destination is down.
	reported bool
	// delivery is closed at the first whose send began no earlier than awaitedAt. It is nil while nobody waits.
	delivery  chan struct{}
	awaitedAt time.Time
}

// extend notes an unavailable send, and that the next is to be expected within a period.
func (o *outage) extend(period time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	if now.After(o.ends) {
		o.began, o.reported = now, false
	}
	if ends := now.Add(period); ends.After(o.ends) {
		o.ends = ends
	}
}

// age is 0 while there is no outage.
func (o *outage) age() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Now().After(o.ends) {
		return 0
	}
	return time.Since(o.began)
}

// end notes a delivery.
func (o *outage) end(sentAt time.Time) (wasReported bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	wasReported = o.reported
	o.deliveredAt, o.ends, o.reported = time.Now(), time.Time{}, false
	if o.delivery != nil && !sentAt.Before(o.awaitedAt) {
		close(o.delivery)
		o.delivery = nil
	}
	return wasReported
}

func (o *outage) report() (isFirst bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	isFirst, o.reported = !o.reported, true
	return isFirst
}

func (o *outage) destinationIsUp() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Now().After(o.ends) || time.Since(o.deliveredAt) < downAfter
}

func (o *outage) nextDelivery() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.delivery == nil {
		o.delivery, o.awaitedAt = make(chan struct{}), time.Now()
	}
	return o.delivery
}
