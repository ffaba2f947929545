// Package nats publishes items to a JetStream subject.
package nats

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

const (
	// patience bounds a handshake and a write, which no context can end. A link that answers no ping is dropped after three times as long.
	patience = 3 * time.Second
	// messageExceedsMaximum is JetStream's code for a message over its stream's max_msg_size.
	messageExceedsMaximum jetstream.ErrorCode = 10054
	// idIsPending is its code for an id that a replicated stream has noted, without having stored the message.
	idIsPending jetstream.ErrorCode = 10158
)

// Kind has the scheme nats.
var Kind = destination.Kind{Name: "NATS", Flags: []string{"nats-token", "nats-creds"}, Open: open}

var subjectPattern = regexp.MustCompile(`^[^\s.*>]+(\.[^\s.*>]+)*$`)

// subject connects when it has to, in place of the client's own reconnecting,
// so that a send learns why it cannot and no message waits in a buffer.
type subject struct {
	destination.Broker
	options []nats.Option
	current atomic.Pointer[streamsConn]
	dials   singleflight.Group
}

type streamsConn struct {
	*nats.Conn
	streams jetstream.JetStream
}

func open(_, rest string, settings destination.Settings) (destination.Destination, error) {
	address, err := destination.ParseBroker(rest, "4222", settings)
	if err != nil {
		return nil, err
	}
	if !subjectPattern.MatchString(address.Name) {
		return nil, errors.New("the destination must end with a subject that has no spaces or wildcards, as in nats://host:4222/orders.new")
	}
	options := []nats.Option{
		nats.Name("pgfeed"), nats.NoReconnect(),
		nats.Timeout(patience), nats.FlusherTimeout(patience), nats.PingInterval(patience),
		// The default prints the subject. Send reports such errors.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	if settings.TLS != nil {
		options = append(options, nats.Secure(settings.TLS))
	}
	switch {
	case settings.NATSToken != "":
		options = append(options, nats.Token(settings.NATSToken))
	case address.Password != "" || settings.User != "":
		options = append(options, nats.UserInfo(address.User, address.Password))
	case address.User != "":
		// In the URLs of NATS, a user without a password is a token.
		options = append(options, nats.Token(address.User))
	}
	if settings.NATSCreds != "" {
		credentials, err := readingCredentials(settings.NATSCreds)
		if err != nil {
			return nil, err
		}
		options = append(options, credentials)
	}
	return &subject{Broker: address, options: options}, nil
}

func (n *subject) String() string { return "nats://" + strings.Join(n.Hosts, ",") }

func (n *subject) Close() {
	if connection := n.current.Load(); connection != nil {
		connection.Close()
	}
}

func (n *subject) connect() (*streamsConn, error) {
	if connection := n.current.Load(); connection != nil && !connection.IsClosed() {
		return connection, nil
	}
	_, err, _ := n.dials.Do("", func() (any, error) {
		if connection := n.current.Load(); connection != nil && !connection.IsClosed() {
			return nil, nil
		}
		conn, err := nats.Connect(strings.Join(n.Hosts, ","), n.options...)
		if err != nil {
			return nil, destination.Unreachable("cannot connect: %v", err)
		}
		streams, _ := jetstream.New(conn) // Only an option can make it fail.
		n.current.Store(&streamsConn{conn, streams})
		return nil, nil
	})
	return n.current.Load(), err
}

func (n *subject) Send(ctx context.Context, messages []destination.Message) []error {
	connection, err := n.connect()
	results := destination.All(messages, err)
	var publishing sync.WaitGroup
	for i := 0; err == nil && i < len(messages); i++ {
		publishing.Go(func() { results[i] = n.publish(ctx, connection, messages[i]) })
	}
	publishing.Wait()
	return results
}

func (n *subject) publish(ctx context.Context, connection *streamsConn, message destination.Message) error {
	// A stream drops a second message with the same id, whatever its subject.
	ack, err := connection.streams.Publish(ctx, n.Name, message.Body, jetstream.WithMsgID(message.ID+":"+n.Name))
	refusal, _ := errors.AsType[*jetstream.APIError](err)
	switch {
	case err == nil && ack.Sequence > 0:
		return nil
	case err == nil || refusal != nil && refusal.ErrorCode == idIsPending:
		return errNotStored
	case errors.Is(err, nats.ErrMaxPayload):
		return destination.Rejected("NATS refused a message of %d bytes; see the server's max_payload: %v", len(message.Body), err)
	case refusal != nil && refusal.ErrorCode == messageExceedsMaximum:
		return destination.Rejected("NATS refused a message of %d bytes; see the stream's max_msg_size: %v", len(message.Body), err)
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return destination.Unreachable("no JetStream stream takes the subject, or its stream has no leader")
	case errors.Is(connection.LastError(), nats.ErrPermissionViolation):
		return destination.Unreachable("the NATS user may not publish to the subject, or subscribe to _INBOX.>")
	}
	return fmt.Errorf("no ack from JetStream: %w", err)
}

// A replicated stream notes an id before it stores the message, and keeps the note for its duplicate window even if
// it then refuses the message. Meanwhile NATS 2.10 answers that id with "duplicate" and the sequence 0.
// The first message may yet be stored, so sending it under another id could double it.
var errNotStored = errors.New("JetStream knows the message's id but has not stored it; if it has refused it before, it takes it after the stream's duplicate_window")
