// Package kafka produces items to a topic.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

const (
	idHeader = "pgfeed-id"
	// maxRecordBytes is under the size at which a broker hangs up without an answer.
	maxRecordBytes = 64 << 20
)

var topicPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// Kind has the scheme kafka.
var Kind = destination.Kind{Name: "Kafka", Flags: []string{"sasl", "compression"}, Open: open}

type kafka struct {
	destination.Broker
	codec    string
	batching *kgo.Client
	// single sends one record at a time. A broker refuses a whole batch, and the client then
	// fails all that it holds for the partition, so only a record that went alone can be blamed.
	single *kgo.Client
	// uncompressed does the same without the codec, to tell an invalid record from a refused codec.
	uncompressed *kgo.Client
	singleTurn   *semaphore.Weighted

	// working is unset at first and after a failure. Until the topic has been checked, nothing is
	// produced, since the producer would wait out its timeout and not say why.
	working atomic.Bool
	checks  singleflight.Group
}

func open(_, rest string, settings destination.Settings) (destination.Destination, error) {
	address, err := destination.ParseBroker(rest, "9092", settings)
	if err != nil {
		return nil, err
	}
	if !topicPattern.MatchString(address.Name) {
		return nil, errors.New("the destination must end with a topic of letters, digits, dots, dashes and underscores, as in kafka://host:9092/orders")
	}
	codec := cmp.Or(strings.ToLower(strings.TrimSpace(settings.Compression)), "snappy")
	if _, isKnown := codecs[codec]; !isKnown {
		return nil, errors.New("--compression must be none, gzip, snappy, lz4 or zstd")
	}
	options := []kgo.Opt{
		kgo.ProducerBatchCompression(codecs[codec]),
		kgo.SeedBrokers(address.Hosts...), kgo.ClientID("pgfeed"), kgo.DefaultProduceTopic(address.Name),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerLinger(0), kgo.MaxBufferedBytes(4 * maxRecordBytes),
		// Otherwise a record could outlive its lease by as long as an outage lasts.
		kgo.AllowIdempotentProduceCancellation(),
		// A new leader is found this soon.
		kgo.MetadataMinAge(250 * time.Millisecond),
	}
	if settings.TLS != nil {
		options = append(options, kgo.DialTLSConfig(settings.TLS))
	}
	if address.User != "" || settings.SASL != "" {
		mechanism, err := saslMechanism(settings.SASL, address.User, address.Password)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}

	k := &kafka{Broker: address, codec: codec, singleTurn: semaphore.NewWeighted(1)}
	if k.batching, err = kgo.NewClient(options...); err != nil {
		return nil, err
	}
	options = append(options, kgo.ProducerBatchMaxBytes(maxRecordBytes))
	if k.single, err = kgo.NewClient(options...); err != nil {
		k.batching.Close()
		return nil, err
	}
	if k.uncompressed, err = kgo.NewClient(append(options, kgo.ProducerBatchCompression(kgo.NoCompression()))...); err != nil {
		k.batching.Close()
		k.single.Close()
		return nil, err
	}
	return k, nil
}

func saslMechanism(name, user, password string) (sasl.Mechanism, error) {
	if user == "" || password == "" {
		return nil, errors.New("SASL needs both --user and --password")
	}
	switch strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(strings.TrimSpace(name))) {
	case "plain":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case "scramsha256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "scramsha512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	}
	// There is no default, since plain would hand the password to a broker that needs only a proof of it.
	return nil, errors.New("with a user for Kafka, --sasl must be plain, scram-sha-256 or scram-sha-512")
}

func (k *kafka) String() string { return "kafka://" + strings.Join(k.Hosts, ",") }

func (k *kafka) Close() {
	k.batching.Close()
	k.single.Close()
	k.uncompressed.Close()
}

func (k *kafka) Send(ctx context.Context, messages []destination.Message) []error {
	if !k.working.Load() {
		if _, err, _ := k.checks.Do("", func() (any, error) { return nil, k.checkTopic(ctx) }); err != nil {
			return destination.All(messages, err)
		}
		k.working.Store(true)
	}
	acks, results := make([]<-chan error, len(messages)), make([]error, len(messages))
	for i, message := range messages {
		acks[i] = produce(ctx, k.batching, message, func() {})
	}
	for i, message := range messages {
		results[i] = k.judge(ctx, message, await(ctx, acks[i]))
	}
	return results
}

// judge returns the result of a message that has been produced beside others.
func (k *kafka) judge(ctx context.Context, message destination.Message, err error) error {
	if isTooLarge(err) || errors.Is(err, kerr.InvalidRecord) {
		err = k.produceAlone(ctx, k.single, message)
	}
	if errors.Is(err, kerr.InvalidRecord) && k.codec != "none" {
		err = k.produceAlone(ctx, k.uncompressed, message)
	}
	switch {
	case err == nil:
		return nil
	case isTooLarge(err):
		return destination.Rejected("Kafka refused a record of %d bytes as too large; see the topic's max.message.bytes and segment.bytes: %v", len(message.Body), err)
	case errors.Is(err, kerr.InvalidRecord):
		return destination.Rejected("Kafka refused a record as invalid; see whether the topic checks keys or values against a schema: %v", err)
	case k.codec != "none" && refusesCodec(err):
		return fmt.Errorf("the broker refused records compressed with %s; give --compression none, or a codec that it takes: %w", k.codec, err)
	case errors.Is(err, kerr.InvalidTimestamp):
		return fmt.Errorf("the broker refused a record's timestamp; check the forwarder's clock: %w", err)
	}
	k.working.Store(false)
	return fmt.Errorf("no ack from Kafka: %w", err)
}

func isTooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// refusesCodec knows Kafka's own answer, that of Azure Event Hubs, and that of a broker which cannot read the batch.
func refusesCodec(err error) bool {
	return errors.Is(err, kerr.UnsupportedCompressionType) || errors.Is(err, kerr.UnsupportedForMessageFormat) || errors.Is(err, kerr.CorruptMessage)
}

// produceAlone keeps its turn until the client is done with the record, even after ctx
// has ended. Otherwise a late refusal of this record would fail the next one too.
func (k *kafka) produceAlone(ctx context.Context, producer *kgo.Client, message destination.Message) error {
	if err := k.singleTurn.Acquire(ctx, 1); err != nil {
		return err
	}
	return await(ctx, produce(ctx, producer, message, func() { k.singleTurn.Release(1) }))
}

// produce calls done once the client has let go of the record.
func produce(ctx context.Context, producer *kgo.Client, message destination.Message, done func()) <-chan error {
	// A compacted topic refuses a record without a key, and keeps every record that has a key of its own.
	key := cmp.Or(message.Key, &message.ID)
	record := &kgo.Record{Key: []byte(*key), Value: message.Body, Headers: []kgo.RecordHeader{{Key: idHeader, Value: []byte(message.ID)}}}
	acked := make(chan error, 1)
	producer.Produce(ctx, record, func(_ *kgo.Record, err error) {
		done()
		acked <- err
	})
	return acked
}

// await returns when ctx ends, which the client's own ProduceSync may not. An ack that has come by then still counts.
func await(ctx context.Context, acked <-chan error) error {
	select {
	case err := <-acked:
		return err
	case <-ctx.Done():
		if len(acked) > 0 {
			return <-acked
		}
		return ctx.Err()
	}
}

func (k *kafka) checkTopic(ctx context.Context) error {
	if err := k.batching.Ping(ctx); err != nil {
		return destination.Unreachable("no Kafka broker answers; check its address, TLS and SASL: %v", err)
	}
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &k.Name}}
	answer, err := request.RequestWith(ctx, k.batching)
	for i := 0; err == nil && i < len(answer.Topics); i++ {
		err = kerr.ErrorForCode(answer.Topics[i].ErrorCode)
	}
	if err != nil {
		return destination.Unreachable("the Kafka topic cannot be used: %v", err)
	}
	return nil
}
