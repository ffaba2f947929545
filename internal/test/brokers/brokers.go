// Package brokers runs Kafka and NATS in a test's own process. Only the forwarder's tests link them.
package brokers

import (
	"cmp"
	"strings"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Kafka starts a cluster that has the topic "hush".
func Kafka(t *testing.T, options ...kfake.Opt) (cluster *kfake.Cluster, addresses string) {
	cluster, err := kfake.NewCluster(append(options, kfake.SeedTopics(4, "hush"))...)
	pgtest.Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster, strings.Join(cluster.ListenAddrs(), ",")
}

// NATS starts a server with JetStream.
func NATS(t *testing.T, options *natsserver.Options) *natsserver.Server {
	options.Host, options.JetStream, options.NoSigs = "127.0.0.1", true, true
	options.Port, options.StoreDir = cmp.Or(options.Port, natsserver.RANDOM_PORT), cmp.Or(options.StoreDir, t.TempDir())
	broker, err := natsserver.NewServer(options)
	pgtest.Must(t, err)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	if !broker.ReadyForConnections(pgtest.Patience) {
		t.Fatal("NATS did not start")
	}
	return broker
}

// CreateStream makes a stream for the subjects under "hush".
func CreateStream(t *testing.T, broker *natsserver.Server, options ...nats.Option) jetstream.Stream {
	conn, err := nats.Connect("", append(options, nats.InProcessServer(broker))...)
	pgtest.Must(t, err)
	t.Cleanup(conn.Close)
	streams, err := jetstream.New(conn)
	pgtest.Must(t, err)
	stream, err := streams.CreateStream(pgtest.Context(t), jetstream.StreamConfig{Name: "jobs", Subjects: []string{"hush.>"}, MaxMsgSize: 10_000})
	pgtest.Must(t, err)
	return stream
}

// WantMessages checks how many a stream has.
func WantMessages(t *testing.T, stream jetstream.Stream, want uint64) {
	t.Helper()
	info, err := stream.Info(pgtest.Context(t))
	pgtest.Must(t, err)
	if info.State.Msgs != want {
		t.Errorf("the stream has %d messages, want %d", info.State.Msgs, want)
	}
}
