package forward

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

func TestBadDestinationIsExplainedWithoutItsSecrets(t *testing.T) {
	for _, c := range []struct {
		url, mentions string
		settings      destination.Settings
	}{
		{url: "example.com/hush", mentions: "must look like"},
		{url: "amqp://me:hush@host/hush", mentions: "must look like"},
		{url: "https://me:hush/hush@host/", mentions: "percent-encode"},
		{url: "https://me:12#hush@host/", mentions: "percent-encode"},
		{url: "https://host/%hush", mentions: "not a valid URL"},
		{url: "https:///hush", mentions: "not a valid URL"},
		{url: "http://127.0.0.1:99999/hush", mentions: "1 to 65535"},
		{url: "http://127.0.0.1:0/hush", mentions: "1 to 65535"},
		{url: "http://host", settings: destination.Settings{Secrets: []string{"hushhush"}}, mentions: "whsec_"},
		{url: "http://host/wax/_queue/hush", mentions: "comes first"},
		{url: "http://host/hush", settings: destination.Settings{TLS: &tls.Config{}}, mentions: "https://"},
		{url: "http://host", settings: destination.Settings{Secrets: []string{"hush hush!"}}, mentions: "Base64"},
		{url: "http://host", settings: destination.Settings{Secrets: []string{"whsec_"}}, mentions: "Base64"},
		{url: "http://host", settings: destination.Settings{NATSToken: "hush"}, mentions: "NATS only"},
		{url: "kafka://host/topic", settings: destination.Settings{Secrets: []string{"hush"}}, mentions: "webhooks only"},
		{url: "kafka://host/topic", settings: destination.Settings{Batch: 10}, mentions: "webhooks only"},
		{url: "nats://host/a", settings: destination.Settings{Headers: []string{"A: hush"}}, mentions: "webhooks only"},
		{url: "http://host", settings: destination.Settings{Batch: 10_001}, mentions: "at most 10000"},
		{url: "http://host", settings: destination.Settings{Headers: []string{"Bearer hush"}}, mentions: "NAME: VALUE"},
		{url: "http://host", settings: destination.Settings{Headers: []string{"Bearer hush: a"}}, mentions: "NAME: VALUE"},
		{url: "http://host", settings: destination.Settings{Headers: []string{"Key:"}}, mentions: "empty"},
		{url: "http://host", settings: destination.Settings{Headers: []string{"Key: hush\x00"}}, mentions: "control character"},
		{url: "http://host", settings: destination.Settings{Headers: []string{"Key: @hush"}}, mentions: "--header @FILE"},
		{url: "http://host", settings: destination.Settings{Headers: []string{"webhook-id: hush"}}, mentions: "cannot set Webhook-Id"},
		{url: "http://me:hush@host", settings: destination.Settings{Headers: []string{"Authorization: hush"}}, mentions: "one of the two"},
		{url: "kafka://me:hush@host/topic", mentions: "--sasl must be"},
		{url: "kafka://host/topic", settings: destination.Settings{SASL: "plain"}, mentions: "--password"},
		{url: "kafka://host/topic", settings: destination.Settings{Password: "hush"}, mentions: "--user"},
		{url: "kafka://host/topic", settings: destination.Settings{Compression: "hush"}, mentions: "--compression must be"},
		{url: "http://host", settings: destination.Settings{Compression: "gzip"}, mentions: "Kafka only"},
		{url: "nats://host/a", settings: destination.Settings{Compression: "none"}, mentions: "Kafka only"},
		{url: "kafka://host:9092", mentions: "topic"},
		{url: "kafka://host:99999/topic", mentions: "port"},
		{url: "kafka://me:hush/topic", mentions: "host:port"},
		{url: "kafka://host/topic?password=hush", mentions: "query"},
		{url: "nats://one,nats://two/hush", mentions: "scheme only before the first"},
		{url: "nats://hush@host/hush.*", mentions: "wildcards"},
		{url: "nats://host/a", settings: destination.Settings{SASL: "plain"}, mentions: "Kafka only"},
		{url: "nats://host/a", settings: destination.Settings{NATSCreds: "hush"}, mentions: "no such file"},
	} {
		if _, err := Open(c.url, c.settings); err == nil || !strings.Contains(err.Error(), c.mentions) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s got %v, want a mention of %q and of no secret", c.url, err, c.mentions)
		}
	}
}

func TestDestinationIsNamedByItsServers(t *testing.T) {
	for typed, want := range map[string]string{
		" HTTPS://me:hush@host:8443/hush?hush ":  "https://host:8443",
		"kafka://one, two:9093,[::1]/topic/":     "kafka://one:9092,two:9093,[::1]:9092",
		"nats://me:hu/s?h@%@one,two:1/orders.eu": "nats://one:4222,two:1",
	} {
		to, err := Open(typed, destination.Settings{})
		if err != nil || to.String() != want {
			t.Fatalf("%s got %v and %v, want %s", typed, to, err, want)
		}
		to.Close()
	}
}
