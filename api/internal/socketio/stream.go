package socketio

import (
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// stream is the codec of one request.
type stream struct {
	socket *socket
	// name is the event that asked, and ackID is empty unless that came with a callback.
	name, ackID string
	request     params.Values
	// refusal is reported in its turn, after the answers to earlier requests.
	refusal error
}

// Subscribe keeps the habit of transaction_history that a start_block below
// the oldest block starts at the oldest. A cursor gets no such silent gap.
func (s *stream) Subscribe(ctx context.Context, slot *hub.Slot) (*hub.Subscription, error) {
	if s.refusal != nil {
		return nil, s.refusal
	}
	// A request can be large, and the stream lasts.
	request := s.request
	s.request = nil
	// This protocol has no progress messages, so the hub need not make any.
	if request["progress"] == nil {
		request["progress"] = []string{"quiet"}
	}

	subscription, err := slot.Subscribe(ctx, request)
	refusal, _ := errors.AsType[*reader.Error](err)
	if s.name != transactionHistory || refusal == nil || refusal.Code != reader.CodeHistoryUnavailable || request["cursor"] != nil {
		return subscription, err
	}
	delete(request, "start_block")
	request["from"] = []string{"oldest"}
	return slot.Subscribe(ctx, request)
}

func (s *stream) Encode(buffer *frames.Buffer, events []*driver.Event) (int, error) {
	for _, event := range events {
		// A callback on startStreaming learns when the subscription holds.
		if event.Type == reader.TypeSubscribed && s.name == startStreaming && s.ackID != "" {
			buffer.Text([]byte{engineMessage, socketAck}, []byte(s.ackID), []byte("["), event.JSON, []byte("]"))
		}
		if event.IsProgress() {
			continue
		}
		needsPing := s.socket.pings.next(len(event.Data))
		if needsPing {
			s.socket.session.AddPing(buffer)
		}
		s.socket.encoder.encode(buffer, s.name, event)
	}
	return len(events), nil
}

func (s *stream) Failed(err error) (time.Duration, bool) {
	s.socket.session.End(err)
	return 0, false
}
