package hub

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/reader"
)

// maxReadBytes bounds one read, and so what one write to a socket carries.
const maxReadBytes = 2 << 20

// tail reads a source's tip once for all who follow it, and only while anyone
// subscribes. Each read is a pass, which the listener sets off after a commit.
type tail struct {
	hub        *Hub
	reversible bool
	follower   *listener.Follower
	// A tail with confirmations takes the turns of its first subscriber's visitor, and ends with its last subscriber.
	confirmations int64
	visitor       string
	end           context.CancelFunc
	// users counts the subscriptions that follow the tail, or will once they have caught up.
	users atomic.Int64

	// These belong to the follower's goroutine. The reader is nil while the tail
	// is stopped, and woken keeps its room from one pass to the next.
	reader driver.Tail
	woken  []*Subscription

	// watchdog watches the passes, and stall is what the hub has made of that.
	watchdog     watchdog.Watchdog
	stall        atomic.Pointer[reader.Error]
	lastProgress atomic.Pointer[driver.Event]

	// mu guards all that follows, and the bookmarks. No other mutex is taken while it is held.
	mu      sync.Mutex
	running bool
	// epoch is the number of its last start among those of all the hub's tails. Nothing says that two of them read the same history.
	epoch     uint64
	buffer    buffer
	bookmarks bookmarks
	head      int64
	// atTip says that the last read found all there is, and failing that it failed.
	atTip, failing bool
	// These are numbers of passes: the last to begin, the last to end, the last
	// after which there was no more to read, and the last of those that nothing held up.
	begun, ended, settled, current uint64
	awaitingPass                   map[*Subscription]struct{}
}

func newTail(hub *Hub, reversible bool) *tail {
	return &tail{hub: hub, reversible: reversible, bookmarks: newBookmarks(), awaitingPass: map[*Subscription]struct{}{}}
}

func (t *tail) addUser() {
	t.users.Add(1)
	// The newcomer can join only after a pass.
	t.follower.Wake()
}

func (t *tail) removeUser() {
	left := t.users.Add(-1)
	if left == 0 {
		t.follower.Wake()
	}
}

// pass reads what is new, publishes it, and wakes whom it concerns.
func (t *tail) pass(ctx context.Context, committedAt time.Time) (more bool, err error) {
	var indexed *batch
	defer func() { t.wakeConcerned(indexed) }()
	if t.users.Load() == 0 {
		t.stop()
		t.watchdog.End(nil)
		// Waking this goroutine after every commit would delay the other tail's.
		t.follower.Pause()
		t.hub.confirmed.retire(t)
		return false, nil
	}

	from, starting := t.beginPass()
	t.watchdog.Begin()
	read, err := t.query(ctx, func(ctx context.Context) (driver.Batch, error) {
		if starting {
			t.closeReader()
			t.reader = t.newReader()
			return t.reader.Start(ctx)
		}
		return t.reader.Read(ctx, from, min(maxReadBytes, t.hub.options.BufferBytes/4+1))
	})
	t.watchdog.End(obstacle(read, err))

	staysBehind := read.State == driver.Ahead && t.watchdog.Stall(t.hub.options.Patience) != nil
	if endsStream(err) || staysBehind {
		// Each subscriber now reads for itself, and learns what this means for its cursor.
		t.stop()
	}
	if err != nil || staysBehind {
		t.endFailedPass()
		return staysBehind, err
	}

	if len(read.Events) > 0 {
		indexed = newBatch(from, read.Events, committedAt, t.indexesInUse()...)
		indexed.addForms(read.Forms)
		t.hub.metrics.forks.Add(float64(len(indexed.forks)))
	}
	t.publish(read, indexed, starting)
	return read.State == driver.More, nil
}

func (t *tail) beginPass() (from reader.Cursor, starting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.begun++
	return t.buffer.end, !t.running
}

func (t *tail) indexesInUse() []*driver.Index {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bookmarks.indexesInUse()
}

func (t *tail) endFailedPass() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.atTip, t.failing = false, true
	t.endPass()
}

// publish ends a pass that has succeeded. The batch is nil if it found no events.
func (t *tail) publish(read driver.Batch, indexed *batch, starting bool) {
	share := t.share()
	t.mu.Lock()
	defer t.mu.Unlock()
	if starting {
		t.running, t.epoch = true, t.hub.epochs.Add(1)
		t.buffer.restart(read.End)
	}
	t.buffer.end, t.head = read.End, read.Status.Head
	t.atTip, t.failing = read.State == driver.AtTip, false
	if read.State != driver.More {
		t.settled = t.begun
	}
	if read.State == driver.AtTip || read.State == driver.Pending {
		t.current = t.begun
	}
	if indexed != nil {
		t.woken = t.bookmarks.announce(t.woken, indexed, t.buffer.next())
		t.buffer.add(indexed)
	}
	t.buffer.shrink(share)
	t.woken = t.bookmarks.announceMilestones(t.woken, finalAt(read.End), t.atTip, t.current)
	t.endPass()
}

// share is this tail's part of the hub's buffer.
func (t *tail) share() int {
	confirmed := t.hub.confirmed.count()
	parts := min(confirmed, 1) + int(min(t.hub.headTail.users.Load(), 1)+min(t.hub.finalTail.users.Load(), 1))
	if t.confirmations > 0 {
		parts *= confirmed
	}
	return t.hub.options.BufferBytes / max(parts, 1)
}

func (t *tail) endPass() {
	t.ended = t.begun
	for s := range t.awaitingPass {
		t.woken = append(t.woken, s)
	}
	clear(t.awaitingPass)
}

// wakeConcerned takes the pass's batch, or nil.
func (t *tail) wakeConcerned(sent *batch) {
	if wakeAll(t.woken); sent != nil && len(t.woken) > 0 && !sent.committedAt.IsZero() {
		now := time.Now()
		t.hub.pacer.observe(now.Sub(sent.committedAt), now)
	}
	clear(t.woken)
	t.woken = t.woken[:0]
}

// stop frees the buffer, and sends whoever follows it back to its own reads.
func (t *tail) stop() {
	t.closeReader()
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.running {
		return
	}
	end := t.buffer.end
	for b := range t.bookmarks.all {
		b.makeDue(offset{}, &end)
		b.evicted = true
		t.woken = append(t.woken, b.subscription)
	}
	t.running, t.bookmarks = false, newBookmarks()
	t.buffer.restart(reader.Cursor{})
}

func (t *tail) closeReader() {
	if closer, ok := t.reader.(io.Closer); ok {
		_ = closer.Close() // Nothing is lost with a reader, since its cursor is kept here.
	}
	t.reader = nil
}

func (t *tail) bufferedBytes() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.bytes
}
