package forward

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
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
)

const (
	kafkaIDHeader = "pgfeed-id"
	// maxRecordBytes is under the size at which a broker hangs up without an answer.
	maxRecordBytes = 64 << 20
)

var topicPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

type kafka struct {
	brokerURL
	batching *kgo.Client
	// single sends one record at a time. A broker refuses a whole batch, and the client then
	// fails all that it holds for the partition, so only a record that went alone can be blamed.
	single     *kgo.Client
	singleTurn *semaphore.Weighted

	// working is unset at first and after a failure. Until a probe has passed, nothing is
	// produced, since the producer would wait out its timeout and not say why.
	working atomic.Bool
	probes  singleflight.Group
}

func openKafka(rest string, settings Settings) (Destination, error) {
	address, err := parseBrokerURL(rest, "9092", settings)
	if err != nil {
		return nil, err
	}
	if !topicPattern.MatchString(address.name) {
		return nil, errors.New("the destination must end with a topic of letters, digits, dots, dashes and underscores, as in kafka://host:9092/orders")
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(address.hosts...), kgo.ClientID("pgfeed"), kgo.DefaultProduceTopic(address.name),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerLinger(0), kgo.MaxBufferedBytes(4 * maxRecordBytes),
		// Otherwise a record could outlive its lease by as long as an outage lasts.
		kgo.AllowIdempotentProduceCancellation(),
		// A new leader is found this soon.
		kgo.MetadataMinAge(250 * time.Millisecond),
	}
	if settings.TLS != nil {
		options = append(options, kgo.DialTLSConfig(settings.TLS))
	}
	if address.user != "" || settings.SASL != "" {
		mechanism, err := saslMechanism(settings.SASL, address.user, address.password)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}

	k := &kafka{brokerURL: address, singleTurn: semaphore.NewWeighted(1)}
	if k.batching, err = kgo.NewClient(options...); err != nil {
		return nil, err
	}
	if k.single, err = kgo.NewClient(append(options, kgo.ProducerBatchMaxBytes(maxRecordBytes))...); err != nil {
		k.batching.Close()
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

func (k *kafka) String() string { return "kafka://" + strings.Join(k.hosts, ",") }

func (k *kafka) Close() {
	k.batching.Close()
	k.single.Close()
}

func (k *kafka) Send(ctx context.Context, message Message) error {
	if !k.working.Load() {
		if _, err, _ := k.probes.Do("", func() (any, error) { return nil, k.Probe(ctx) }); err != nil {
			return err
		}
		k.working.Store(true)
	}
	err := produce(ctx, k.batching, message)
	if refusesRecord(err) {
		err = k.produceAlone(ctx, message)
	}
	if refusesRecord(err) {
		return &failure{rejected: true, reason: fmt.Sprintf("Kafka refused a record of %d bytes: %v", len(message.Body), err)}
	}
	if err != nil {
		k.working.Store(false)
		return fmt.Errorf("no ack from Kafka: %w", err)
	}
	return nil
}

func refusesRecord(err error) bool {
	refusal, _ := errors.AsType[*kerr.Error](err)
	return slices.Contains([]*kerr.Error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord}, refusal)
}

func (k *kafka) produceAlone(ctx context.Context, message Message) error {
	if err := k.singleTurn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.singleTurn.Release(1)
	return produce(ctx, k.single, message)
}

// produce returns when ctx ends, which the client's own ProduceSync may not.
func produce(ctx context.Context, producer *kgo.Client, message Message) error {
	record := &kgo.Record{Value: message.Body, Headers: []kgo.RecordHeader{{Key: kafkaIDHeader, Value: []byte(message.ID)}}}
	if message.Key != nil {
		record.Key = []byte(*message.Key)
	}
	acked := make(chan error, 1)
	producer.Produce(ctx, record, func(_ *kgo.Record, err error) { acked <- err })
	select {
	case err := <-acked:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Probe also checks that the topic exists.
func (k *kafka) Probe(ctx context.Context) error {
	if err := k.batching.Ping(ctx); err != nil {
		return fmt.Errorf("no Kafka broker answers; check its address, TLS and SASL: %w", err)
	}
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &k.name}}
	answer, err := request.RequestWith(ctx, k.batching)
	for i := 0; err == nil && i < len(answer.Topics); i++ {
		err = kerr.ErrorForCode(answer.Topics[i].ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("the Kafka topic cannot be used: %w", err)
	}
	return nil
}
