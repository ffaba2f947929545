package queues_test

import (
	"cmp"
	"net"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func startNATS(t *testing.T, options *natsserver.Options) *natsserver.Server {
	options.Host, options.JetStream, options.NoSigs = "127.0.0.1", true, true
	options.Port, options.StoreDir = cmp.Or(options.Port, natsserver.RANDOM_PORT), cmp.Or(options.StoreDir, t.TempDir())
	broker, err := natsserver.NewServer(options)
	must(t, err)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	if !broker.ReadyForConnections(pgtest.Patience) {
		t.Fatal("NATS did not start")
	}
	return broker
}

func createStream(t *testing.T, broker *natsserver.Server, options ...nats.Option) jetstream.Stream {
	conn, err := nats.Connect("", append(options, nats.InProcessServer(broker))...)
	must(t, err)
	t.Cleanup(conn.Close)
	streams, err := jetstream.New(conn)
	must(t, err)
	stream, err := streams.CreateStream(pgtest.Context(t), jetstream.StreamConfig{Name: "jobs", Subjects: []string{"hush.>"}, MaxMsgSize: 10_000})
	must(t, err)
	return stream
}

func wantMessages(t *testing.T, stream jetstream.Stream, want uint64) {
	t.Helper()
	info, err := stream.Info(pgtest.Context(t))
	must(t, err)
	if info.State.Msgs != want {
		t.Errorf("the stream has %d messages, want %d", info.State.Msgs, want)
	}
}

func TestJetStreamHasEachEventOnceForEachSubject(t *testing.T) {
	t.Parallel()
	j, s := harness.WithJobs(t, 50)
	j.DB.Do("INSERT INTO jobs VALUES (-1, repeat('x', 20000))")
	for _, queue := range []string{"first", "again", "other"} {
		s.Fill(queue, "max_attempts=1", 51)
	}
	options := &natsserver.Options{}
	broker := startNATS(t, options)
	destination := "nats://" + broker.Addr().String()

	first := s.Forward(t, "first", destination+"/hush.a")
	first.AwaitOutage("no JetStream stream")
	stream := createStream(t, broker)
	s.Forward(t, "again", destination+"/hush.a")
	s.Forward(t, "other", destination+"/hush.b")
	for _, queue := range []string{"first", "again", "other"} {
		s.AwaitOnlyParked(t, queue, -1, "exceeds maximum")
	}
	wantMessages(t, stream, 2*50)

	// The server comes back with a limit of its own, which the client checks.
	port := broker.Addr().(*net.TCPAddr).Port
	broker.Shutdown()
	broker.WaitForShutdown()
	s.Manage(200, "DELETE", "/first/parked?ids=51", "")
	j.DB.Do("INSERT INTO jobs VALUES (51, ''), (-2, repeat('x', 6000))")
	first.AwaitOutage("cannot connect")
	broker = startNATS(t, &natsserver.Options{Port: port, StoreDir: options.StoreDir, MaxPayload: 5000})
	s.AwaitOnlyParked(t, "first", -2, "maximum payload")
	s.AwaitDepth("other", 0)
	wantMessages(t, createStream(t, broker), 2*51)
}

// withOperator makes a server trust signed users only, and returns the credentials file of one.
func withOperator(t *testing.T, options *natsserver.Options) string {
	newKey := func(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		pair, err := create()
		must(t, err)
		public, err := pair.PublicKey()
		must(t, err)
		return pair, public
	}
	operator, operatorID := newKey(nkeys.CreateOperator)
	account, accountID := newKey(nkeys.CreateAccount)
	_, systemID := newKey(nkeys.CreateAccount)
	user, userID := newKey(nkeys.CreateUser)

	options.TrustedKeys, options.SystemAccount, options.AccountResolver = []string{operatorID}, systemID, &natsserver.MemAccResolver{}
	withStreams := jwt.NewAccountClaims(accountID)
	withStreams.Limits.DiskStorage = jwt.NoLimit
	for _, claims := range []*jwt.AccountClaims{withStreams, jwt.NewAccountClaims(systemID)} {
		signed, err := claims.Encode(operator)
		must(t, err)
		must(t, options.AccountResolver.Store(claims.Subject, signed))
	}
	signed, err := jwt.NewUserClaims(userID).Encode(account)
	must(t, err)
	seed, err := user.Seed()
	must(t, err)
	credentials, err := jwt.FormatUserConfig(signed, seed)
	must(t, err)
	return fileWith(t, credentials)
}

func TestNATSTakesTLSAndCredentials(t *testing.T) {
	t.Parallel()
	_, s := harness.WithJobs(t, 3)
	config, tlsFlags := mutualTLS(t)
	signed := &natsserver.Options{}
	credentials := withOperator(t, signed)
	for name, c := range map[string]struct {
		options      *natsserver.Options
		own          nats.Option
		inURL, flags string
	}{
		"password":     {options: &natsserver.Options{Username: "me", Password: "hush"}, own: nats.UserInfo("me", "hush"), inURL: "me:hush@"},
		"token":        {options: &natsserver.Options{Authorization: "hush"}, own: nats.Token("hush"), flags: "--nats-token hush"},
		"token-in-url": {options: &natsserver.Options{Authorization: "hush"}, own: nats.Token("hush"), inURL: "hush@"},
		"creds":        {options: signed, own: nats.UserCredentials(credentials), flags: "--nats-creds " + credentials},
	} {
		s.Fill(name, "max_attempts=1", 3)
		c.options.TLSConfig, c.options.TLSVerify, c.options.TLSTimeout, c.options.AuthTimeout = config.Clone(), true, 30, 30
		broker := startNATS(t, c.options)
		stream := createStream(t, broker, c.own)
		if name == "password" {
			s.Forward(t, name, "nats://me:hushwrong@"+broker.Addr().String()+"/hush.a", tlsFlags...).AwaitOutage("Authorization Violation")
		}
		s.Forward(t, name, "nats://"+c.inURL+broker.Addr().String()+"/hush.a", append(strings.Fields(c.flags), tlsFlags...)...)
		s.AwaitDepth(name, 0)
		wantMessages(t, stream, 3)
	}
}
