package queues_test

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func newKafka(t *testing.T, options ...kfake.Opt) (cluster *kfake.Cluster, brokers string) {
	cluster, err := kfake.NewCluster(append(options, kfake.SeedTopics(4, "hush"))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster, strings.Join(cluster.ListenAddrs(), ",")
}

// readTopic returns once it has seen so many ids. It keeps the first record of each.
func readTopic(t *testing.T, cluster *kfake.Cluster, count int) (records []*kgo.Record) {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics("hush"))
	must(t, err)
	defer consumer.Close()
	for ctx, seen := pgtest.Context(t), map[string]bool{}; len(records) < count; {
		fetches := consumer.PollFetches(ctx)
		must(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			if id := record.Headers[0]; id.Key == "pgfeed-id" && !seen[string(id.Value)] {
				seen[string(id.Value)], records = true, append(records, record)
			}
		}
	}
	return records
}

func TestKafkaGetsEachGroupInOrderAndRefusesOnlyWhatIsTooLarge(t *testing.T) {
	t.Parallel()
	const jobs, tooLarge = 300, 7
	j, s := harness.WithJobs(t, 0)
	j.DB.Do("ALTER TABLE jobs ADD padding text")
	// Any one of the others fits into a batch, but a few together do not.
	j.DB.Do(`INSERT INTO jobs SELECT n, n % 100, (SELECT string_agg(md5(n || ' ' || i), '') FROM generate_series(1, CASE n WHEN $2 THEN 2000 ELSE 200 END) i)
		FROM generate_series(1, $1::int) n`, jobs, tooLarge)
	s.Fill("work", "tables=jobs&group_by=body&max_attempts=1", jobs)
	cluster, brokers := newKafka(t, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "10000"}))

	var isShortOfReplicas atomic.Bool
	isShortOfReplicas.Store(true)
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		produce := request.(*kmsg.ProduceRequest)
		if produce.Acks != -1 {
			t.Errorf("a record was sent with acks=%d", produce.Acks)
		}
		response := produce.ResponseKind().(*kmsg.ProduceResponse)
		for _, topic := range produce.Topics {
			refused := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
			for _, partition := range topic.Partitions {
				refused.Partitions = append(refused.Partitions, kmsg.ProduceResponseTopicPartition{Partition: partition.Partition, ErrorCode: kerr.NotEnoughReplicas.Code})
			}
			response.Topics = append(response.Topics, refused)
		}
		return response, nil, isShortOfReplicas.Load()
	})
	s.Forward(t, "work", "kafka://"+brokers+"/hush", "--timeout", "2s").AwaitOutage("no ack from Kafka")
	s.AwaitDepth("work", jobs)
	isShortOfReplicas.Store(false)
	s.AwaitOnlyParked(t, "work", tooLarge, "MESSAGE_TOO_LARGE")

	latest := map[string]int{}
	for _, record := range readTopic(t, cluster, jobs-1) {
		var item client.Item
		must(t, json.Unmarshal(record.Value, &item))
		if string(record.Key) != *item.Group || latest[*item.Group] >= harness.JobOf(item) {
			t.Errorf("job %d of group %s has the key %s, and follows job %d", harness.JobOf(item), *item.Group, record.Key, latest[*item.Group])
		}
		latest[*item.Group] = harness.JobOf(item)
	}
}

func TestExclusiveQueueKeepsToOnePartition(t *testing.T) {
	t.Parallel()
	_, s := harness.WithJobs(t, 50)
	s.Fill("work", "exclusive=true", 50)
	cluster, brokers := newKafka(t)
	s.Forward(t, "work", "kafka://"+brokers+"/hush")
	for i, record := range readTopic(t, cluster, 50) {
		var item client.Item
		must(t, json.Unmarshal(record.Value, &item))
		if string(record.Key) != "work" || harness.JobOf(item) != i+1 {
			t.Fatalf("record %d is job %d, with the key %q", i+1, harness.JobOf(item), record.Key)
		}
	}
}

func TestKafkaTakesTLSAndSASL(t *testing.T) {
	t.Parallel()
	_, s := harness.WithJobs(t, 3)
	config, flags := mutualTLS(t)
	mechanisms := []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}
	options := []kfake.Opt{kfake.NumBrokers(1), kfake.TLS(config), kfake.EnableSASL()}
	for _, mechanism := range mechanisms {
		options = append(options, kfake.Superuser(mechanism, "me", "hush/"+mechanism))
		s.Fill(mechanism, "max_attempts=1", 3)
	}
	_, broker := newKafka(t, options...)

	flags = append(flags, "--timeout", "3s")
	refused := map[string]*harness.Forwarder{
		"connection refused": s.Forward(t, "PLAIN", "kafka://"+harness.FreeAddress(t)+"/hush"),
		"SASL":               s.Forward(t, "PLAIN", "kafka://me:hushwrong@"+broker+"/hush", append(flags, "--sasl", "plain")...),
		"UNKNOWN_TOPIC":      s.Forward(t, "PLAIN", "kafka://me:hush/PLAIN@"+broker+"/hushwrong", append(flags, "--sasl", "plain")...),
	}
	for cause, f := range refused {
		f.AwaitOutage(cause)
		must(t, f.End(syscall.SIGTERM))
	}
	for _, mechanism := range mechanisms {
		password := "@" + fileWith(t, []byte("hush/"+mechanism+"\n"))
		f := s.Forward(t, mechanism, "kafka://"+broker+"/hush", append(flags, "--sasl", mechanism, "--user", "me", "--password", password)...)
		eventually(t, "all is delivered with "+mechanism, func() bool { return f.Metric("delivered_total") == 3 })
	}
}
