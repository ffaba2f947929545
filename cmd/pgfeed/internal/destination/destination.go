// Package destination is what a forwarder asks of the places that it sends to. Each kind has a package below.
// They lie under cmd so that the library links none of their clients.
package destination

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
)

// Destination is where items go. Its errors and its name have no password, path or query in them.
type Destination interface {
	// Send gives a result for each message, which is nil once the destination has it. An error means that
	// the destination is unavailable, unless it is a rejection. Any goroutine may call it.
	Send(ctx context.Context, messages []Message) []error
	Limits() Limits
	Close()
	fmt.Stringer
}

// Limits say how a destination is to be fed.
type Limits struct {
	// Sends is the most that are under way at once, and Batch the most messages of one.
	Sends, Batch int
	// IsAtomic says that a send's messages arrive in order and get one answer. So a rejection does not say which is to blame.
	IsAtomic bool
}

// Message is an item as it is sent.
type Message struct {
	// ID is the same whenever the event is sent.
	ID string
	// Key is shared by the messages whose order matters. It may be nil.
	Key  *string
	Body []byte
}

// Kind is one kind of destination.
type Kind struct {
	Name string
	// Flags are those that it takes, of the ones that [Settings.Particular] can return.
	Flags []string
	// Open checks a URL and the settings. It does not connect.
	Open func(scheme, rest string, settings Settings) (Destination, error)
}

// Settings are what a destination takes beside its URL. A zero takes the default. Errors name them by their flags.
type Settings struct {
	// Concurrency is the most requests to a webhook, or messages to a broker, that are in flight.
	Concurrency int
	// TLS is nil for the default, which for a broker is none.
	TLS *tls.Config
	// User and Password win over those in the URL.
	User, Password string

	// Secrets sign a webhook's requests, and Headers are added to them, each as "NAME: VALUE".
	Secrets, Headers []string
	// Batch makes a webhook's body an array of up to so many items.
	Batch int
	// SASL is Kafka's mechanism, and Compression its codec.
	SASL, Compression string
	// NATSCreds is a file.
	NATSToken, NATSCreds string
}

// Particular tells, for each flag that not every kind takes, whether it is given.
func (s Settings) Particular() map[string]bool {
	return map[string]bool{
		"secret": s.Secrets != nil, "header": s.Headers != nil, "batch": s.Batch != 0,
		"sasl": s.SASL != "", "compression": s.Compression != "", "nats-token": s.NATSToken != "", "nats-creds": s.NATSCreds != "",
	}
}

// WithoutURL drops the URL that net/http and net/url put into their errors.
func WithoutURL(err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return quoting.Err
	}
	return err
}
