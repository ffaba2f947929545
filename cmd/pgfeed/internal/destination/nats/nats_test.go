package nats

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination/destinationtest"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// startNATS returns a connection to a new server, and the destination for its subject "hush".
func startNATS(t *testing.T) (*nats.Conn, destinationtest.One) {
	broker, err := natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, MaxPayload: 5000,
	})
	pgtest.Must(t, err)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	if !broker.ReadyForConnections(pgtest.Patience) {
		t.Fatal("NATS did not start")
	}
	conn, err := nats.Connect(broker.ClientURL())
	pgtest.Must(t, err)
	t.Cleanup(conn.Close)
	return conn, destinationtest.Open(t, Kind, broker.ClientURL()+"/hush", destination.Settings{})
}

func TestOnlyAnAckWithASequenceIsADelivery(t *testing.T) {
	conn, to := startNATS(t)
	requests, err := conn.SubscribeSync("hush")
	pgtest.Must(t, err)
	pgtest.Must(t, conn.Flush())
	for _, c := range []struct{ name, answer, want, mentions string }{
		{"a refusal", `{"error":{"code":503,"err_code":10077,"description":"maximum messages exceeded"},"stream":"jobs","seq":0}`, "unavailable", "maximum messages"},
		{"its retry on a replicated stream of 2.10", `{"stream":"jobs","seq":0,"duplicate": true}`, "unavailable", "duplicate_window"},
		{"its retry on a later version", `{"error":{"code":409,"err_code":10158,"description":"duplicate message id is in process"},"stream":"jobs","seq":0}`, "unavailable", "duplicate_window"},
		{"no sequence", `{"stream":"jobs"}`, "unavailable", "has not stored"},
		{"an empty answer", ``, "unavailable", "no ack"},
		{"a subscriber's answer", `{"ok":true}`, "unavailable", "no ack"},
		{"an ack", `{"stream":"jobs","seq":7}`, "delivered", ""},
		{"a duplicate of a stored message", `{"stream":"jobs","seq":7,"duplicate": true}`, "delivered", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, sent := pgtest.Context(t), make(chan error, 1)
			go func() { sent <- to.Send(ctx, destination.Message{ID: "a", Body: []byte("{}")}) }()
			request, err := requests.NextMsgWithContext(ctx)
			pgtest.Must(t, err)
			pgtest.Must(t, request.Respond([]byte(c.answer)))
			destinationtest.Want(t, <-sent, c.want, c.mentions)
			if id := request.Header.Get(jetstream.MsgIDHeader); id != "a:hush" {
				t.Errorf("the id has become %q", id)
			}
		})
	}
}

func TestJetStreamRejectsOnlyWhatIsTooLarge(t *testing.T) {
	conn, to := startNATS(t)
	send := func(id string, bytes int) error {
		return to.Send(pgtest.Context(t), destination.Message{ID: id, Body: make([]byte, bytes)})
	}
	destinationtest.Want(t, send("a", 10), "unavailable", "no JetStream stream")

	streams, err := jetstream.New(conn)
	pgtest.Must(t, err)
	stream, err := streams.CreateStream(pgtest.Context(t), jetstream.StreamConfig{
		Name: "jobs", Subjects: []string{"hush"}, MaxMsgSize: 1000, MaxMsgs: 1, Discard: jetstream.DiscardNew, Duplicates: time.Hour,
	})
	pgtest.Must(t, err)
	destinationtest.Want(t, send("a", 2000), "rejected", "max_msg_size")
	destinationtest.Want(t, send("a", 6000), "rejected", "max_payload")
	destinationtest.Want(t, send("a", 10), "delivered", "")
	destinationtest.Want(t, send("a", 10), "delivered", "")
	destinationtest.Want(t, send("b", 10), "unavailable", "maximum messages")
	pgtest.Must(t, stream.Purge(pgtest.Context(t)))
	destinationtest.Want(t, send("b", 10), "delivered", "")
}

func TestNATSCredentialsAreBounded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hush")
	write := func(bytes int) { pgtest.Must(t, os.WriteFile(path, make([]byte, bytes), 0o600)) }
	wantRefusal := func(t *testing.T, path, mentions string) {
		_, err := open("nats", "host/a", destination.Settings{NATSCreds: path})
		if text := fmt.Sprint(err); !strings.Contains(text, "--nats-creds") || !strings.Contains(text, mentions) || strings.Contains(text, "hush") {
			t.Errorf("got %v, want a mention of the flag, of %q and of no secret", err, mentions)
		}
	}
	t.Run("a file that is too large", func(t *testing.T) {
		write(maxCredentialsBytes + 1)
		wantRefusal(t, path, "1 MiB")
	})
	t.Run("a file without end", func(t *testing.T) { wantRefusal(t, "/dev/zero", "1 MiB") })
	t.Run("a folder", func(t *testing.T) { wantRefusal(t, t.TempDir(), "must name a file") })
	t.Run("a file that grows later", func(t *testing.T) {
		conn, _ := startNATS(t)
		write(maxCredentialsBytes)
		to := destinationtest.Open(t, Kind, conn.ConnectedUrl()+"/a", destination.Settings{NATSCreds: path})
		write(maxCredentialsBytes + 1)
		destinationtest.Want(t, to.Send(pgtest.Context(t), destination.Message{ID: "a"}), "unavailable", "1 MiB")
	})
}
