package forward

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// Destination is where items go. Its errors and its name have no password, path or query in them.
type Destination interface {
	// Send returns nil once the destination has the message. An error means that the
	// destination is unavailable, unless it is a rejection. Any goroutine may call it.
	Send(ctx context.Context, message Message) error
	Close()
	fmt.Stringer
}

// Message is an item as it is sent.
type Message struct {
	// ID is the same whenever the event is sent.
	ID string
	// Key is shared by the messages whose order matters. It may be nil.
	Key  *string
	Body []byte
}

// Settings are what a destination takes beside its URL. Errors name them by their flags.
type Settings struct {
	// Secrets sign a webhook's requests.
	Secrets []string
	// TLS is nil for the default, which for a broker is none.
	TLS *tls.Config
	// User and Password win over those in the URL.
	User, Password string
	// SASL is Kafka's mechanism.
	SASL string
	// Compression is Kafka's codec. The default is snappy.
	Compression string
	// NATSToken and NATSCreds, which is a file, are for NATS alone.
	NATSToken, NATSCreds string
}

// Open checks a destination's URL and settings. It does not connect.
func Open(typed string, settings Settings) (Destination, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(typed), "://")
	scheme = strings.ToLower(scheme)
	isWebhook, isKafka, isNATS := scheme == "http" || scheme == "https", scheme == "kafka", scheme == "nats"
	switch {
	case strings.Contains(typed, "/_queue/"):
		return nil, errors.New("the destination looks like a queue; the queue's URL comes first")
	case !isWebhook && !isKafka && !isNATS:
		return nil, errors.New("the destination must look like https://host/path, kafka://host:9092/topic or nats://host:4222/subject")
	case !isWebhook && len(settings.Secrets) > 0:
		return nil, errors.New("--secret signs webhooks only; a broker takes --user and --password")
	case !isKafka && settings.SASL != "":
		return nil, errors.New("--sasl is for Kafka only")
	case !isKafka && settings.Compression != "":
		return nil, errors.New("--compression is for Kafka only")
	case !isNATS && settings.NATSToken+settings.NATSCreds != "":
		return nil, errors.New("--nats-token and --nats-creds are for NATS only")
	case isWebhook:
		return openWebhook(scheme+"://"+rest, settings)
	case isKafka:
		return openKafka(rest, settings)
	}
	return openNATS(rest, settings)
}

// withoutURL drops the URL that net/http and net/url put into their errors.
func withoutURL(err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return quoting.Err
	}
	return err
}
