package forward_test

import (
	"encoding/json"
	"net"
	"sync/atomic"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/brokers"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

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

func TestBrokersWithARealQueue(t *testing.T) {
	t.Parallel()

	withRealQueue(t, "Kafka gets each group in order and refuses only what is too large", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		const jobs, tooLarge = 300, 7
		j.DB.Do("ALTER TABLE jobs ADD padding text")
		// Any one of the others fits into a batch, but a few together do not.
		j.DB.Do(`INSERT INTO jobs SELECT n, n % 100, (SELECT string_agg(md5(n || ' ' || i), '') FROM generate_series(1, CASE n WHEN $2 THEN 2000 ELSE 200 END) i)
		FROM generate_series(1, $1::int) n`, jobs, tooLarge)
		s.Fill("work", "tables=jobs&group_by=body&max_attempts=1", jobs)
		cluster, addresses := brokers.Kafka(t, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "10000"}))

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
		startForwarder(s, "work", "kafka://"+addresses+"/hush", limits{timeout: 2 * time.Second}).AwaitOutage("no ack from Kafka")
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
	})

	withRealQueue(t, "an exclusive queue keeps to one partition", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		j.Add(50)
		s.Fill("work", "exclusive=true", 50)
		cluster, addresses := brokers.Kafka(t)
		startForwarder(s, "work", "kafka://"+addresses+"/hush", limits{})
		for i, record := range readTopic(t, cluster, 50) {
			var item client.Item
			must(t, json.Unmarshal(record.Value, &item))
			if string(record.Key) != "work" || harness.JobOf(item) != i+1 {
				t.Fatalf("record %d is job %d, with the key %q", i+1, harness.JobOf(item), record.Key)
			}
		}
	})

	withRealQueue(t, "JetStream has each event once for each subject", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		j.Add(50)
		j.DB.Do("INSERT INTO jobs VALUES (-1, repeat('x', 20000))")
		for _, queue := range []string{"first", "again", "other"} {
			s.Fill(queue, "max_attempts=1", 51)
		}
		options := &natsserver.Options{}
		broker := brokers.NATS(t, options)
		destination := "nats://" + broker.Addr().String()

		first := startForwarder(s, "first", destination+"/hush.a", limits{})
		first.AwaitOutage("no JetStream stream")
		stream := brokers.CreateStream(t, broker)
		startForwarder(s, "again", destination+"/hush.a", limits{})
		startForwarder(s, "other", destination+"/hush.b", limits{})
		for _, queue := range []string{"first", "again", "other"} {
			s.AwaitOnlyParked(t, queue, -1, "exceeds maximum")
		}
		brokers.WantMessages(t, stream, 2*50)

		// The server comes back with a limit of its own, which the client checks.
		port := broker.Addr().(*net.TCPAddr).Port
		broker.Shutdown()
		broker.WaitForShutdown()
		s.Manage(200, "DELETE", "/first/parked?ids=51", "")
		j.DB.Do("INSERT INTO jobs VALUES (51, ''), (-2, repeat('x', 6000))")
		first.AwaitOutage("cannot connect")
		broker = brokers.NATS(t, &natsserver.Options{Port: port, StoreDir: options.StoreDir, MaxPayload: 5000})
		s.AwaitOnlyParked(t, "first", -2, "maximum payload")
		s.AwaitDepth("other", 0)
		brokers.WantMessages(t, brokers.CreateStream(t, broker), 2*51)
	})
}
