package kafka

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination/destinationtest"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// compressible is a body that every codec shrinks, since the client compresses no other.
var compressible = []byte(strings.Repeat("event ", 200))

// startKafka returns the URL of a topic whose broker refuses a batch if refuse gives an error for one of its records.
func startKafka(t *testing.T, refuse func(*kgo.Record) *kerr.Error) string {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "hush"))
	pgtest.Must(t, err)
	t.Cleanup(cluster.Close)
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		produce := request.(*kmsg.ProduceRequest)
		topic := produce.Topics[0]
		batch, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
			&kmsg.FetchResponseTopicPartition{RecordBatches: topic.Partitions[0].Records}, kgo.DefaultDecompressor(), nil)
		if len(batch.Records) == 0 {
			t.Errorf("a batch has no records: %v", batch.Err)
		}
		for _, record := range batch.Records {
			if refusal := refuse(record); refusal != nil {
				response := produce.ResponseKind().(*kmsg.ProduceResponse)
				response.Topics = []kmsg.ProduceResponseTopic{{
					Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: refusal.Code}},
				}}
				return response, nil, true
			}
		}
		return nil, nil, false
	})
	return "kafka://" + cluster.ListenAddrs()[0] + "/hush"
}

func refuseIf(holds bool, refusal *kerr.Error) *kerr.Error {
	if holds {
		return refusal
	}
	return nil
}

func TestCompactedTopicGetsAKeyWithEveryRecord(t *testing.T) {
	for name, c := range map[string]struct {
		key  *string
		want string
	}{"no group": {nil, "evt_1"}, "a group": {new("alice"), "alice"}, "the empty group": {new(""), ""}} {
		t.Run(name, func(t *testing.T) {
			url := startKafka(t, func(record *kgo.Record) *kerr.Error {
				return refuseIf(record.Key == nil || string(record.Key) != c.want, kerr.InvalidRecord)
			})
			destinationtest.Want(t, destinationtest.Open(t, Kind, url, destination.Settings{}).Send(pgtest.Context(t), destination.Message{ID: "evt_1", Key: c.key, Body: compressible}), "delivered", "")
		})
	}
}

func TestKafkaGetsTheChosenCodec(t *testing.T) {
	for codec, want := range map[string]uint8{"": 2, "none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4, "GZIP": 1} {
		t.Run(codec, func(t *testing.T) {
			url := startKafka(t, func(record *kgo.Record) *kerr.Error {
				return refuseIf(record.Attrs.CompressionType() != want, kerr.PolicyViolation)
			})
			destinationtest.Want(t, destinationtest.Open(t, Kind, url, destination.Settings{Compression: codec}).Send(pgtest.Context(t), destination.Message{ID: "a", Body: compressible}), "delivered", "")
		})
	}
}

func TestRefusedCodecRejectsNoItem(t *testing.T) {
	for refusal, want := range map[*kerr.Error]string{
		kerr.UnsupportedCompressionType: "unavailable", kerr.UnsupportedForMessageFormat: "unavailable", kerr.CorruptMessage: "unavailable",
		// Only sending the record without the codec can show that it is valid.
		kerr.InvalidRecord: "delivered",
	} {
		t.Run(refusal.Message, func(t *testing.T) {
			url := startKafka(t, func(record *kgo.Record) *kerr.Error { return refuseIf(record.Attrs.CompressionType() != 0, refusal) })
			message := destination.Message{ID: "a", Body: compressible}
			destinationtest.Want(t, destinationtest.Open(t, Kind, url, destination.Settings{}).Send(pgtest.Context(t), message), want, "--compression")
			destinationtest.Want(t, destinationtest.Open(t, Kind, url, destination.Settings{Compression: "none"}).Send(pgtest.Context(t), message), "delivered", "")
		})
	}
}

func TestKafkaRejectsOnlyTheRecordThatIsTooLargeOrInvalid(t *testing.T) {
	for refusal, mentions := range map[*kerr.Error]string{
		kerr.MessageTooLarge: "max.message.bytes", kerr.RecordListTooLarge: "segment.bytes", kerr.InvalidRecord: "schema",
	} {
		t.Run(refusal.Message, func(t *testing.T) {
			to := destinationtest.Open(t, Kind, startKafka(t, func(record *kgo.Record) *kerr.Error { return refuseIf(string(record.Key) == "7", refusal) }), destination.Settings{})
			var messages []destination.Message
			for i := range 20 {
				messages = append(messages, destination.Message{ID: fmt.Sprint(i), Body: compressible})
			}
			for i, result := range to.Destination.Send(pgtest.Context(t), messages) {
				destinationtest.Want(t, result, map[bool]string{true: "rejected", false: "delivered"}[i == 7], mentions)
			}
		})
	}
}

func TestAnyOtherRefusalOfKafkaIsAnOutage(t *testing.T) {
	for refusal, mentions := range map[*kerr.Error]string{
		kerr.InvalidTimestamp: "clock", kerr.TopicAuthorizationFailed: "AUTHORIZATION", kerr.PolicyViolation: "POLICY", kerr.UnknownServerError: "UNKNOWN",
	} {
		t.Run(refusal.Message, func(t *testing.T) {
			to := destinationtest.Open(t, Kind, startKafka(t, func(*kgo.Record) *kerr.Error { return refusal }), destination.Settings{})
			destinationtest.Want(t, to.Send(pgtest.Context(t), destination.Message{ID: "a", Body: compressible}), "unavailable", mentions)
		})
	}
}
