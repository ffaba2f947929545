package harness

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
	"github.com/pgfeed/pgfeed/reader/memento"
)

// Options configure a server in the test's own process. A zero takes the default.
type Options struct {
	// API makes the server public unless it has tokens or signing secrets.
	API api.Options
	Hub fanout.Options
	// HistoryRows is the source's.
	HistoryRows int
	// Queues serves queues to those who have [QueueToken].
	Queues bool
	// TLS is served if it is set.
	TLS *tls.Config
	// Log gets the log in place of the test's output.
	Log io.Writer
}

// ServeInProcess serves a database as a Go program would, under the name wax, until the test ends.
// The source is "memento", "iota" or "table".
func ServeInProcess(t *testing.T, source string, db *pgtest.Database, options Options) *Server {
	t.Helper()
	logger, registry := pgtest.Logger(t), prometheus.NewRegistry()
	if options.Log != nil {
		logger = slog.New(slog.NewTextHandler(options.Log, nil))
	}

	pool := pgtest.Open(t, db.URL).Pool
	var opened reader.Source
	switch source {
	case "memento":
		opened = memento.New(pool, memento.Options{HistoryRows: options.HistoryRows})
	case "iota":
		opened = iotaindexer.New(pool, iotaindexer.Options{HistoryRows: options.HistoryRows})
	default:
		opened = changelog.New(pool, changelog.Options{HistoryRows: options.HistoryRows, Logger: logger})
	}
	options.Hub.Logger, options.Hub.Metrics = logger, registry
	hub := fanout.New(pool, opened, options.Hub)
	pgtest.Run(t, hub.Run)

	var sockets net.ListenConfig
	served := options.API
	served.Name, served.Logger, served.Public = "wax", logger, served.Tokens == nil && served.JWTSecrets == nil
	if options.Queues {
		must(t, migrations.Up(t.Context(), db.Pool, migrations.Queues))
		served.Queues = queue.New(pgtest.Open(t, db.URL).Pool, hub, queue.Options{Feed: "wax", Logger: logger, Metrics: registry})
		pgtest.Run(t, served.Queues.Run)
		peers, err := sockets.ListenPacket(t.Context(), "udp", "127.0.0.1:0")
		must(t, err)
		served.QueueTokens, served.WebRTC = append(served.QueueTokens, QueueToken), peers
	}

	listener, err := sockets.Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	s := &Server{T: t, Address: listener.Addr().String(), MetricsAddress: ServeMetrics(t, registry), Store: served.Queues}
	if options.TLS != nil {
		listener = tls.NewListener(listener, options.TLS)
	}
	s.Stop = pgtest.Run(t, func(ctx context.Context) error { return api.Serve(ctx, listener, hub, served) })
	if options.TLS == nil {
		s.AwaitReadiness(200)
	}
	return s
}

func (c *MementoChain) ServeInProcess(options Options) *Server {
	return ServeInProcess(c.T, "memento", c.DB, options)
}

func (i *IOTAChain) ServeInProcess(options Options) *Server {
	return ServeInProcess(i.t, "iota", i.DB, options)
}

// ServeInProcess has queues, as [Jobs.Serve] does.
func (j *Jobs) ServeInProcess(options Options) *Server {
	options.Queues = true
	return ServeInProcess(j.T, "table", j.DB, options)
}

// Track does what "pgfeed track" does, without its process.
func Track(t testing.TB, db *pgtest.Database, tables ...string) {
	t.Helper()
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Table))
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Queues))
	for _, table := range tables {
		_, err := changelog.Track(t.Context(), db.Pool, table, nil)
		must(t, err)
	}
	ChooseCapture(t, db)
}

// ChooseCapture moves a database to the WAL if that is the capture under test.
func ChooseCapture(t testing.TB, db *pgtest.Database) {
	t.Helper()
	if pgtest.CapturesWAL() {
		must(t, changelog.CaptureFromWAL(t.Context(), db.Pool, changelog.CaptureOptions{}))
	}
}

// Log keeps what a service writes, for a test that reads it meanwhile.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// ServeMetrics serves /metrics until the test ends.
func ServeMetrics(t *testing.T, registry *prometheus.Registry) (address string) {
	routes := http.NewServeMux()
	routes.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
