package harness

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/launch"
)

// Forwarder is a running forwarder. Its Process is nil unless it is "pgfeed queue forward".
type Forwarder struct {
	*launch.Process
	Log            func() string
	T              *testing.T
	MetricsAddress string
}

func (s *Server) Forward(t *testing.T, queue, destination string, flags ...string) *Forwarder {
	t.Helper()
	f := &Forwarder{T: t, MetricsAddress: FreeAddress(t)}
	f.Process = Background(t, Pgfeed(t, append([]string{
		"queue", "forward", s.Base() + "/_queue/" + queue, destination, "--token", QueueToken, "--metrics-listen", f.MetricsAddress,
	}, flags...)...))
	f.Log = f.Output
	t.Cleanup(func() {
		if err := f.End(syscall.SIGTERM); err != nil && !strings.Contains(err.Error(), "killed") {
			t.Errorf("the forwarder ended with %v", err)
		}
		f.CheckLog()
	})
	must(t, f.AwaitHTTP(t.Context(), "http://"+f.MetricsAddress+"/metrics"))
	return f
}

// CheckLog is for the end of a test.
func (f *Forwarder) CheckLog() {
	if strings.Contains(f.Log(), "hush") {
		f.T.Error("the forwarder has logged a secret")
	}
	if f.T.Failed() {
		f.T.Logf("the forwarder's log:\n%s", f.Log())
	}
}

// Metric is -1 until the forwarder has it.
func (f *Forwarder) Metric(name string, labels ...string) float64 {
	value, err := launch.Metric(f.T.Context(), f.MetricsAddress, "pgfeed_forward_"+name, labels...)
	if err != nil {
		return -1
	}
	return value
}

// AwaitOutage returns once the forwarder has reported an outage, and has tried again since.
func (f *Forwarder) AwaitOutage(cause string) {
	f.T.Helper()
	stillDown := regexp.MustCompile("the destination is still down.*" + cause)
	eventually(f.T, "the forwarder reports an outage with "+cause, func() bool {
		return stillDown.MatchString(f.Log()) && f.Metric("destination_up") == 0
	})
}

func (e *Webhook) ForwardFrom(s *Server, queue string, flags ...string) *Forwarder {
	e.T.Helper()
	return s.Forward(e.T, queue, e.URL(), append([]string{"--secret", WebhookSecret}, flags...)...)
}

func (f *Forwarder) AwaitMetric(name string, want float64) {
	f.T.Helper()
	eventually(f.T, "the forwarder's "+name+" changes", func() bool { return f.Metric(name) == want })
}
