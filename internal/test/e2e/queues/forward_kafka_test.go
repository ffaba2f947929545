package queues_test

import (
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/pgfeed/pgfeed/api/client"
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

	// A forwarder that is stopped in the midst of a pull may cost an attempt, so these have a queue of their own.
	s.Fill("refused", "max_attempts=1", 3)
	flags = append(flags, "--timeout", "3s")
	refused := map[string]*harness.Forwarder{
		"connection refused": s.Forward(t, "refused", "kafka://"+harness.FreeAddress(t)+"/hush"),
		"SASL":               s.Forward(t, "refused", "kafka://me:hushwrong@"+broker+"/hush", append(flags, "--sasl", "plain")...),
		"UNKNOWN_TOPIC":      s.Forward(t, "refused", "kafka://me:hush/PLAIN@"+broker+"/hushwrong", append(flags, "--sasl", "plain")...),
	}
	for cause, f := range refused {
		f.AwaitOutage(cause)
	}
	s.AwaitQueue("refused", "has used up no attempt", func(q client.QueueStatus) bool { return q.Depth == 3 && q.Parked == 0 })
	for _, f := range refused {
		must(t, f.End(syscall.SIGTERM))
	}
	for _, mechanism := range mechanisms {
		password := "@" + fileWith(t, []byte("hush/"+mechanism+"\n"))
		f := s.Forward(t, mechanism, "kafka://"+broker+"/hush", append(flags, "--sasl", mechanism, "--user", "me", "--password", password)...)
		eventually(t, "all is delivered with "+mechanism, func() bool { return f.Metric("delivered_total") == 3 })
	}
}
