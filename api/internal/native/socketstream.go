package native

import (
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// socketStream is the codec of one request on a WebSocket.
type socketStream struct {
	session *session.Session
	// name is as takeName returns it.
	name    string
	request params.Values
	refusal error
	// ending follows the part of each message that subscribers share: the seal, the cursor's closing quote and the name.
	ending []byte
}

// bareEnding is that of a stream with neither a seal nor a name.
const bareEnding = `"}`

func (s *socketStream) Subscribe(ctx context.Context, slot *hub.Slot) (*hub.Subscription, error) {
	if s.refusal != nil {
		return nil, s.refusal
	}
	// A request can be large, and the stream lasts.
	request := s.request
	s.request = nil
	subscription, err := slot.Subscribe(ctx, request)
	if err == nil {
		s.ending = []byte(subscription.Seal() + `"` + s.name + "}")
	}
	return subscription, err
}

func (s *socketStream) Encode(buffer *frames.Buffer, events []*driver.Event) (int, error) {
	// Shorter messages are mostly cursor, which does not shrink.
	const worthDeflating = 512
	// A stream that replays gives the socket's others a turn this often.
	const turnBytes = 128 << 10
	deflates, full := s.session.Deflates(), buffer.Len()+turnBytes
	for i, event := range events {
		switch before, _ := event.SplitAtSeal(); {
		case s.name != "" && buffer.Len() >= full:
			return i, nil
		case event.Type == typeSynced:
			buffer.Text(event.JSON)
		case deflates && len(event.JSON) >= worthDeflating:
			buffer.Deflated(event.Derived(deflateUpToSeal), s.ending)
		case len(s.ending) > len(bareEnding):
			buffer.Text(before, s.ending)
		default:
			buffer.Text(event.JSON)
		}
	}
	return len(events), nil
}

func deflateUpToSeal(event *driver.Event) []byte {
	before, _ := event.SplitAtSeal()
	return frames.Deflate(before)
}

func (s *socketStream) Failed(err error) (time.Duration, bool) {
	if s.name == "" {
		s.session.End(err)
	}
	return 0, false
}

// LastMessage implements [session.Reporter].
func (s *socketStream) LastMessage(err error) []byte {
	if coded, isCoded := errors.AsType[*reader.Error](err); isCoded && s.name != "" {
		return errorJSON(s.name, coded)
	}
	return nil
}
