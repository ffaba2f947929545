package deploy_test

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestHealthFollowsTheServer(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	_, port, err := net.SplitHostPort(s.Address)
	must(t, err)
	for _, host := range []string{"127.0.0.1", "localhost", "0.0.0.0", ""} {
		health := harness.Pgfeed(t, "health")
		health.Env = append(health.Env, "PGFEED_LISTEN="+host+":"+port)
		if output, err := health.CombinedOutput(); err != nil {
			t.Errorf("with the host %q: %v: %s", host, err, output)
		}
	}

	j.DB.Do("ALTER SCHEMA pgfeed RENAME TO mislaid")
	harness.MustFail(t, "503 Service Unavailable", "health", "--listen", s.Address)
	must(t, s.End(syscall.SIGTERM))
	harness.MustFail(t, "refused", "health", "--listen", s.Address)
}

func TestHealthFindsOutThatTheServerHasTLS(t *testing.T) {
	t.Parallel()
	address, files := harness.FreeAddress(t), harness.NewCertificate(t)
	process := harness.Background(t, harness.Pgfeed(t, "serve", "--source", "table", "--public", "--database-url", harness.NewJobs(t).DB.URL,
		"--listen", address, "--metrics-listen", "127.0.0.1:0", "--tls-cert", files.ChainFile, "--tls-key", files.KeyFile))
	eventually(t, "it serves", func() bool { return strings.Contains(process.Output(), "msg=serving") })
	harness.MustRun(t, "health", "--listen", address)
	if strings.Contains(process.Output(), "handshake") {
		t.Errorf("the check left its mark in the log:\n%s", process.Output())
	}
}
