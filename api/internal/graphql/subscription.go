package graphql

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/api/internal/graphql/schema"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/reader"
)

const (
	// A batch is one write, unless its output grows past this.
	maxWriteBytes = 256 << 10
	// retryPause is the mean time between two attempts at a subscription.
	retryPause = time.Second
)

// subscription is a running operation, and the codec of its stream. Only one with endAt completes.
type subscription struct {
	connection *connection
	id         string
	operation  *schema.Operation
	beforeData []byte
	// stream is guarded by the connection's mutex.
	stream *session.Stream

	// last is the cursor of the last message that was encoded, or nil before "subscribed".
	last *reader.Cursor
	// seal is that of the present attempt.
	seal []byte
	// endAt is the position that "now" stood for at first, or nil.
	endAt *int64
	// failingSince is zero while the stream gets on.
	failingSince time.Time
}

// Subscribe starts after the last message, if there is one.
func (s *subscription) Subscribe(ctx context.Context, slot *hub.Slot) (*hub.Subscription, error) {
	request := s.operation.Request
	if s.last != nil {
		request = maps.Clone(request)
		request["cursor"] = []string{s.last.String()}
		if s.endAt != nil {
			request["end_at"] = []string{strconv.FormatInt(*s.endAt, 10)}
		}
	}
	subscribed, err := slot.Subscribe(ctx, request)
	if err == nil {
		s.seal = []byte(subscribed.Seal())
	}
	return subscribed, err
}

// write adds the seal wherever a result has its event's cursor. So subscribers under a grant share results too.
func (s *subscription) write(buffer *frames.Buffer, data []byte, event *driver.Event) {
	if len(s.seal) == 0 {
		buffer.Text(s.beforeData, data, afterData)
		return
	}
	parts := [][]byte{s.beforeData}
	for part := range bytes.SplitAfterSeq(data, event.CursorText()) {
		parts = append(parts, part, s.seal)
	}
	parts[len(parts)-1] = afterData
	buffer.Text(parts...)
}

func (s *subscription) Encode(buffer *frames.Buffer, events []*driver.Event) (count int, err error) {
	first := events[0]
	if first.Type == reader.TypeSubscribed && s.last != nil {
		return 1, nil
	}
	if first.Type == reader.TypeSubscribed {
		s.endAt = first.Value.(reader.Progress).EndAt
	}
	for count < len(events) && (count == 0 || buffer.Len() < maxWriteBytes) {
		data, err := s.operation.Render(events[count])
		if err != nil {
			return count, err
		}
		if data != nil {
			s.write(buffer, data, events[count])
		}
		count++
	}

	s.last = new(events[count-1].Cursor)
	s.last.Seal = string(s.seal)
	if progress, isProgress := first.Value.(reader.Progress); !isProgress || progress.Live {
		s.failingSince = time.Time{}
	}
	return count, nil
}

// Failed waits out errors that may pass. A stock client would give the operation
// up if it were told, and after a reconnect it sends its first start again,
// whereas the server can carry on from the last cursor.
func (s *subscription) Failed(err error) (retryIn time.Duration, retry bool) {
	coded, isCoded := errors.AsType[*reader.Error](err)
	mayPass := isCoded && coded.Retry && coded.Code != reader.CodeShuttingDown
	if s.failingSince.IsZero() {
		s.failingSince = time.Now()
	}
	// Such an operation would seem to be running, and then start later without the events between.
	wouldSkip := s.last == nil && s.operation.StartsNowUnseen
	if mayPass && !wouldSkip && time.Since(s.failingSince) < s.connection.retryTimeout() {
		return retryPause/2 + rand.N(retryPause), true
	}
	s.connection.report(s, err)
	return 0, false
}

// retryTimeout is how long an operation may fail unseen before the connection
// closes. It is longer where that would interrupt others.
func (c *connection) retryTimeout() time.Duration {
	if c.session.StreamCount() > 1 {
		return c.StallTimeout
	}
	return c.StallTimeout / 4
}
