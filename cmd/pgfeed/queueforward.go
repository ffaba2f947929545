package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/forward"
)

type queueForwardCommand struct {
	URL         string `arg:"" name:"queue-url" help:"The queue, such as http://127.0.0.1:8080/wax/_queue/deposits."`
	Destination secret `arg:"" help:"https://host/path, kafka://brokers/topic or nats://servers/subject, or @FILE."`

	QueueToken  tokenFlag `aliases:"token" placeholder:"SECRET" help:"The server's token for queues, or @FILE. A file is read again for each connection."`
	Secret      []secret  `sep:"none" placeholder:"SECRET" help:"Sign a webhook's requests with this whsec_ secret, or @FILE. Repeat it to rotate."`
	Timeout     duration  `default:"15s" help:"How long the destination may take over one item."`
	Concurrency count     `placeholder:"N" help:"The most items in flight. The default is 32 for a webhook and 1024 for a broker."`
	Compression string    `placeholder:"CODEC" help:"How Kafka's records are compressed: none, gzip, snappy, lz4 or zstd. The default is snappy."`

	MetricsListen string `placeholder:"ADDRESS" env:"PGFEED_FORWARD_METRICS_LISTEN" help:"Where /metrics is served, such as 127.0.0.1:8082. The default is nowhere."`
	logFlags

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
	destination, err := c.open()
	if err != nil {
		return err
	}
	defer destination.Close()

	logger, registry := c.logger(), prometheus.NewRegistry()
	concurrency := 1024
	if strings.HasPrefix(destination.String(), "http") {
		concurrency = 32
		if len(c.Secret) == 0 {
			logger.Warn("without --secret, the requests are not signed")
		}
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
	tasks.Go(func() error {
		return forward.Run(ctx, destination, forward.Options{
			QueueURL: c.URL, Client: access,
			Timeout: time.Duration(c.Timeout), Concurrency: cmp.Or(int(c.Concurrency), concurrency), Logger: logger, Metrics: registry,
		})
	})
	return tasks.Wait()
}

func (c *queueForwardCommand) open() (forward.Destination, error) {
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
	return forward.Open(string(c.Destination), forward.Settings{
		Secrets: signingKeys, TLS: config, User: c.Access.User, Password: string(c.Access.Password),
		SASL: c.Access.SASL, Compression: c.Compression, NATSToken: string(c.Access.NATSToken), NATSCreds: c.Access.NATSCreds.path(),
	})
}
