package queues_test

import (
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/pgfeed/pgfeed/internal/test/brokers"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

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
	_, broker := brokers.Kafka(t, options...)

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
