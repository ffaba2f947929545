package wal

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/inbox"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// errOvertaken says that the log or the slot is no longer as the reader has left it. It begins again from what is stored.
var errOvertaken = errors.New("the log has moved on")

// slotReader has the slot for one connection. It does everything in turn, so Postgres notices if any part of it hangs.
type slotReader struct {
	*Capture
	stream   *stream
	pending  *decoder
	appended func()
	// base is the state after its last append.
	base *store.State
	// heard is how far Postgres has read, and confirmed what it has been told is stored.
	heard, confirmed uint64
	tendAt           time.Time
	// pace lets the commits of busy writers share an append. A lone commit does not wait.
	pace *rate.Limiter
	// rows is room for those of the next append.
	rows []inbox.Row
	// resumedAt is when it went on receiving, by the database's clock.
	resumedAt int64
}

// read returns only with an error.
func (c *Capture) read(ctx context.Context, slot string, appended func()) error {
	r := &slotReader{Capture: c, appended: appended, base: c.log.Known(), pace: rate.NewLimiter(rate.Every(7*time.Millisecond), 4)}
	if !r.base.Slot.IsRead() {
		return errOvertaken
	}
	starting, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var err error
	if r.stream, err = c.connect(starting, r.base.Slot.Monetary); err != nil {
		return err
	}
	defer r.stream.close()
	defer r.pass(position{})
	if err := r.stream.start(starting, slot, r.base.Slot.LSN); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = r.stream.conn.Conn().Close() })()
	r.pending = newDecoder(*r.base.Slot)
	// Until the slot was taken, anybody could have moved it.
	if err := r.tend(ctx); err != nil {
		return err
	}
	c.fail(nil)
	c.logger.Info("reading the replication slot", "slot", slot)
	for err == nil {
		err = r.next(ctx)
	}
	return err
}

func (r *slotReader) pass(at position) {
	r.mu.Lock()
	r.passed = at
	r.mu.Unlock()
	signal(r.moves)
}

// next takes one message, and does what is then due.
func (r *slotReader) next(ctx context.Context) error {
	m, err := r.stream.receive()
	switch {
	case pgcode.Is(err, pgcode.PastLimit, pgcode.NoSuchFile, pgcode.NoSuchObject):
		// What came before it is not lost.
		for r.pending.whole > 0 {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
		return breakage{err, r.base.Slot.LSN}
	case err != nil:
		return err
	case m.record != nil:
		err = r.pending.take(m.record)
	case m.sentAt != 0:
		err = r.hear(ctx, m)
	}
	if err != nil {
		return err
	}

	isQuiet, hasWhole := m.sentAt == 0, r.pending.whole > 0
	switch {
	case r.pending.isFull(), hasWhole && isQuiet, hasWhole && m.sentAt >= r.resumedAt && !r.stream.hasMore():
		err = r.flush(ctx)
	case hasWhole && !r.stream.hasMore():
		// This was sent during the last pause, so the socket may have more.
		r.stream.waitUntil(time.Now().Add(500 * time.Microsecond))
		return nil
	case !isQuiet:
		return nil
	}
	if err == nil && time.Now().After(r.tendAt) {
		err = r.tend(ctx)
	}
	r.stream.waitUntil(r.tendAt)
	return err
}

// hear takes a sign of life, which moves the position while only other tables are written.
func (r *slotReader) hear(ctx context.Context, m message) error {
	r.heard = max(r.heard, m.lsn)
	if r.pending.skipTo(m.lsn) {
		r.pass(position{r.base.Epoch, r.pending.passed})
		if r.base.Slot.BehindAt != 0 && !r.stream.hasMore() {
			return r.flush(ctx)
		}
	}
	if m.wantsReport {
		return r.stream.report(0, r.heard)
	}
	return nil
}

// tend checks the slot, stores a position that has moved by itself, and confirms what is stored.
func (r *slotReader) tend(ctx context.Context) error {
	// An append moves the WAL too, and must not cause the next.
	const ownAppend, storePause = 2 << 10, 5 * time.Second
	r.tendAt = time.Now().Add(probePause)
	r.stream.waitUntil(r.tendAt)
	probing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	p, state, err := r.Probe(probing)
	switch {
	case err != nil:
		return err
	case state.Epoch != r.base.Epoch || state.Step != r.base.Step || !p.IsRead || p.Fault(state.Slot) != "":
		return errOvertaken
	}
	if moved := r.pending.passed - state.Slot.LSN; r.pending.isEmpty() && moved > ownAppend &&
		(moved > fenceMargin || state.Now()-state.Slot.StoredAt > storePause.Microseconds()) {
		if err := r.flush(ctx); err != nil {
			return err
		}
	}
	var confirms uint64
	if stored := r.base.Slot.LSN; stored != r.confirmed || p.Confirmed != stored {
		confirms, r.confirmed = stored, stored
	}
	return r.stream.report(confirms, r.heard)
}

// flush appends the transactions that are whole, or else what it has of a large one.
func (r *slotReader) flush(ctx context.Context) error {
	transactions, isFull := r.pending.whole, r.pending.isFull()
	appending, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := r.append(appending)
	if err != nil {
		if !errors.Is(err, errOvertaken) {
			r.stall(obstacle{err, r.base})
		}
		return err
	}
	r.pass(position{r.base.Epoch, r.base.Slot.LSN})
	r.appended()

	if !isFull && r.base.Slot.BehindAt == 0 {
		// Under a flood of commits, appends would take the writers' time.
		const flood, pausePerTransaction, longestPause = 32, 250 * time.Microsecond, 50 * time.Millisecond
		if transactions >= flood {
			pause.For(ctx, min(time.Duration(transactions)*pausePerTransaction, longestPause))
		}
		err = r.pace.Wait(ctx)
	}
	r.resumedAt = r.base.Now()
	return err
}
