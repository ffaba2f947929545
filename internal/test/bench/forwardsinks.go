package main

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/twmb/franz-go/pkg/kfake"
)

// sink is a destination that runs in this process.
type sink struct {
	url string
	// count is how many items it has.
	count func() int64
	// arrivals has the time of an item's arrival, if nobody has yet to read another. It is nil for a broker.
	arrivals chan time.Time
	close    func()
}

const webhookSecret = "whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

// itemMark is once in each item, of pgfeed and of pgstream.
var itemMark = []byte(`"table":`)

func webhookSink() (*sink, error) {
	var count atomic.Int64
	arrivals := make(chan time.Time, 1)
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body := make([]byte, r.ContentLength)
		_, _ = io.ReadFull(r.Body, body)
		select {
		case arrivals <- time.Now():
		default:
		}
		count.Add(int64(bytes.Count(body, itemMark)))
	}))
	return &sink{url: endpoint.URL, count: count.Load, arrivals: arrivals, close: endpoint.Close}, nil
}

func kafkaSink() (*sink, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(8, "docs"))
	if err != nil {
		return nil, err
	}
	count := func() (records int64) {
		for _, partition := range cluster.PartitionInfos("docs") {
			records += partition.HighWatermark
		}
		return records
	}
	return &sink{url: "kafka://" + cluster.ListenAddrs()[0] + "/docs", count: count, close: cluster.Close}, nil
}

func (b *bench) natsSink() (*sink, error) {
	folder, err := os.MkdirTemp(b.folder, "nats-")
	if err != nil {
		return nil, err
	}
	broker, err := natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: folder, NoSigs: true})
	if err != nil {
		return nil, err
	}
	broker.Start()
	stop := func() { broker.Shutdown(); broker.WaitForShutdown() }
	if !broker.ReadyForConnections(time.Minute) {
		stop()
		return nil, errors.New("NATS did not start")
	}
	conn, err := nats.Connect(broker.ClientURL())
	if err == nil {
		defer conn.Close()
		_, err = conn.Request("$JS.API.STREAM.CREATE.docs", []byte(`{"name":"docs"}`), time.Minute)
	}
	if err != nil {
		stop()
		return nil, err
	}
	count := func() int64 {
		info, _ := broker.Jsz(nil) // Without options it cannot fail.
		return int64(info.Messages)
	}
	return &sink{url: broker.ClientURL() + "/docs", count: count, close: stop}, nil
}
