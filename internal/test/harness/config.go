package harness

import (
	"fmt"
	"os"
	"testing"
)

// Config is a file of feeds.
type Config struct {
	T    *testing.T
	Path string
}

func NewConfig(t *testing.T, format string, args ...any) Config {
	c := Config{t, SaveIn(t, t.TempDir(), "pgfeed.yaml", "")}
	c.Write(format, args...)
	return c
}

func (c Config) Write(format string, args ...any) {
	must(c.T, os.WriteFile(c.Path, fmt.Appendf(nil, format, args...), 0o600))
}

func (c Config) Apply(flags ...string) string {
	c.T.Helper()
	return MustRun(c.T, append([]string{"apply", "--config", c.Path}, flags...)...)
}

func (c Config) FailToApply(mentions string, flags ...string) string {
	c.T.Helper()
	return MustFail(c.T, mentions, append([]string{"apply", "--config", c.Path}, flags...)...)
}

// Serve returns once any feed is ready.
func (c Config) Serve() *Server {
	c.T.Helper()
	s := &Server{T: c.T, Address: FreeAddress(c.T), MetricsAddress: FreeAddress(c.T)}
	s.Args = []string{"serve", "--config", c.Path, "--listen", s.Address, "--metrics-listen", s.MetricsAddress}
	s.Start()
	return s
}

// AwaitFeed waits for one feed's readiness.
func (s *Server) AwaitFeed(name string, want int) {
	s.T.Helper()
	eventually(s.T, fmt.Sprint("the readyz of ", name, " is ", want), func() bool {
		status, _ := s.Get("/" + name + "/readyz")
		return status == want
	})
}
