package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/forward"
)

type queueForwardCommand struct {
	URL         string `arg:"" name:"queue-url" help:"The queue, such as http://127.0.0.1:8080/wax/_queue/deposits."`
	Destination secret `arg:"" help:"https://host/path, kafka://brokers/topic or nats://servers/subject, or @FILE."`

	QueueToken    tokenFlag `aliases:"token" placeholder:"SECRET" help:"The server's token for queues, or @FILE. A file is read again for each connection."`
	MetricsListen string    `placeholder:"ADDRESS" env:"PGFEED_FORWARD_METRICS_LISTEN" help:"Where /metrics is served, such as 127.0.0.1:8082. The default is nowhere."`
	logFlags
	forwardFlags
}

// forwardFlags are also the keys of a forwarder in the file.
type forwardFlags struct {
	Secret      []secret `sep:"none" placeholder:"SECRET" help:"Sign a webhook's requests with this whsec_ secret, or @FILE. Repeat it to rotate."`
	Header      []secret `sep:"none" pairs:"" placeholder:"'NAME: VALUE'" help:"Add a header to a webhook's requests, or those in @FILE, one on each line."`
	Batch       count    `env:"PGFEED_FORWARD_BATCH" placeholder:"N" help:"Send a webhook JSON arrays of up to so many items. The default is one item at a time, with no array."`
	Timeout     duration `default:"15s" help:"How long the destination may take to answer."`
	Concurrency count    `placeholder:"N" help:"The most requests to a webhook that are in flight, by default 32, or the most items to a broker, by default 1024."`
	Compression string   `placeholder:"CODEC" help:"How Kafka's records are compressed: none, gzip, snappy, lz4 or zstd. The default is snappy."`

	Access destinationFlags `embed:"" group:"Access to the destination:"`
}

type destinationFlags struct {
	TLS        bool    `help:"Connect to a broker with TLS. Each of the next three implies it."`
	CACert     pemPath `name:"ca-cert" placeholder:"FILE" help:"PEM certificates to trust, in place of the system's."`
	ClientCert pemPath `placeholder:"FILE" and:"client" help:"A PEM certificate chain to present. It is read again when it changes."`
	ClientKey  pemPath `placeholder:"FILE" and:"client" help:"That certificate's PEM key."`
	User       string  `placeholder:"NAME" help:"The user for a broker, or for a webhook's basic authentication. It may be in the URL instead."`
	Password   secret  `help:"That user's password, or @FILE."`
	SASL       string  `name:"sasl" placeholder:"MECHANISM" help:"How Kafka checks the password: plain, scram-sha-256 or scram-sha-512."`
	NATSToken  secret  `name:"nats-token" placeholder:"TOKEN" help:"A token for NATS, or @FILE."`
	NATSCreds  pemPath `name:"nats-creds" placeholder:"FILE" help:"A credentials file for NATS."`
}

func (*queueForwardCommand) Help() string {
	return examples(
		"pgfeed queue forward localhost:8080/wax/_queue/deposits https://example.com/hooks --secret @webhook.secret",
		"pgfeed queue forward localhost:8080/wax/_queue/deposits kafka://one:9092,two:9092/deposits",
		"pgfeed queue forward localhost:8080/wax/_queue/deposits nats://localhost:4222/deposits.new")
}

func (c *queueForwardCommand) Run(ctx context.Context) error {
	access, err := c.QueueToken.options()
	if err != nil {
		return err
	}
	from, logger, registry := forward.Remote{URL: c.URL, Client: access}, c.logger(), prometheus.NewRegistry()
	to, err := c.open(c.Destination)
	if err != nil {
		return err
	}
	defer to.Close()
	if err := from.Check(); err != nil {
		return err
	}

	tasks, ctx := errgroup.WithContext(ctx)
	if c.MetricsListen != "" {
		scrapers, err := new(net.ListenConfig).Listen(ctx, "tcp", c.MetricsListen)
		if err != nil {
			return fmt.Errorf("--metrics-listen: %w", err)
		}
		logger.Info("serving metrics", "metrics", scrapers.Addr().String())
		tasks.Go(func() error { return serveMetrics(ctx, scrapers, registry) })
	}
	tasks.Go(func() error { return c.forward(ctx, from, to, forward.Options{Logger: logger, Metrics: registry}) })
	return tasks.Wait()
}

func (c *forwardFlags) forward(ctx context.Context, from forward.Queue, to destination.Destination, options forward.Options) error {
	if to.Limits().IsAtomic && c.Secret == nil {
		options.Logger.Warn("without --secret, the requests are not signed")
	}
	options.Timeout = time.Duration(c.Timeout)
	return forward.Run(ctx, from, to, options)
}

func (c *forwardFlags) open(url secret) (destination.Destination, error) {
	for flag, file := range map[string]pemPath{
		"--ca-cert": c.Access.CACert, "--client-cert": c.Access.ClientCert, "--client-key": c.Access.ClientKey, "--nats-creds": c.Access.NATSCreds,
	} {
		if file.isText() {
			return nil, fmt.Errorf("%s takes the path of a file, and not its text", flag)
		}
	}
	config, err := c.Access.tlsConfig()
	if err != nil {
		return nil, err
	}
	signingKeys, err := readKeys("--secret", c.Secret)
	if err != nil {
		return nil, err
	}
	var headers []string
	for _, header := range c.Header {
		headers = append(headers, string(header))
	}
	return forward.Open(string(url), destination.Settings{
		Concurrency: int(c.Concurrency), Batch: int(c.Batch), Headers: headers,
		Secrets: signingKeys, TLS: config, User: c.Access.User, Password: string(c.Access.Password),
		SASL: c.Access.SASL, Compression: c.Compression, NATSToken: string(c.Access.NATSToken), NATSCreds: c.Access.NATSCreds.path(),
	})
}
