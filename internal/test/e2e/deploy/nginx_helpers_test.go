package deploy_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

// nginxMain stands in for a distribution's nginx.conf, with logs that would take everything.
const nginxMain = `
daemon off;
master_process off;
pid nginx.pid;
error_log main-error.log info;
events {}
http {
    access_log main-access.log;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    include pgfeed.conf;
}
`

// nginx runs the shipped configuration, with only its ports and paths changed.
type nginx struct {
	*launch.Process
	t                     *testing.T
	folder, plain, secure string
	// mementoAPI is where nginx looks for that. Nothing listens there at first.
	mementoAPI  string
	certificate harness.Certificate
}

// startNginx lets the feed iota have a server of its own.
func startNginx(t *testing.T, address, iotaAddress string) *nginx {
	n := &nginx{t: t, folder: t.TempDir(), plain: harness.FreeAddress(t), secure: harness.FreeAddress(t), mementoAPI: harness.FreeAddress(t), certificate: harness.NewCertificate(t)}
	harness.SaveIn(t, n.folder, "pgfeed.conf", harness.RepositoryFile(t, "deploy/nginx/pgfeed.conf",
		"127.0.0.1:8080", address, "/iota/ { proxy_pass http://pgfeed;", "/iota/ { proxy_pass http://"+iotaAddress+";", "127.0.0.1:12345", n.mementoAPI,
		"127.0.0.1:8000", n.plain, "listen 443", "listen "+n.secure,
		"/etc/ssl/pgfeed/fullchain.pem", n.certificate.ChainFile, "/etc/ssl/pgfeed/privkey.pem", n.certificate.KeyFile,
		"/var/log/nginx", n.folder))
	n.Process = harness.Background(t, exec.CommandContext(context.Background(), harness.NeedProgram(t, "nginx"),
		"-e", "stderr", "-p", n.folder, "-c", harness.SaveIn(t, n.folder, "nginx.conf", nginxMain)))
	must(t, n.AwaitHTTP(t.Context(), "http://"+n.plain+"/wax/readyz"))
	return n
}

// before returns the server as its clients see it through nginx.
func (n *nginx) before(s *harness.Server) *harness.Server {
	return &harness.Server{T: n.t, Address: n.plain, MetricsAddress: s.MetricsAddress}
}

// entranceWith returns an address that leads to nginx's TLS port and puts a token
// in every URL, which not every test client can do for itself.
func (n *nginx) entranceWith(token string) (address string) {
	transport := &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: n.certificate.Roots, ServerName: harness.CertifiedName}}
	entrance := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: n.secure, RawQuery: "access_token=" + token})
		},
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
	})
	n.t.Cleanup(transport.CloseIdleConnections)
	n.t.Cleanup(entrance.Close)
	return entrance.Listener.Addr().String()
}

// awaitLogged waits for a line, which nginx writes only when its request has ended.
func (n *nginx) awaitLogged(text string) {
	n.t.Helper()
	eventually(n.t, "nginx has logged "+text, func() bool { return strings.Contains(n.logs(), text) })
}

func (n *nginx) logs() string {
	paths, err := filepath.Glob(filepath.Join(n.folder, "*.log"))
	must(n.t, err)
	all := []byte(n.Output())
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(n.t, err)
		all = fmt.Appendf(all, "%s:\n%s", filepath.Base(path), text)
	}
	return string(all)
}

// stopWithoutTrace ends nginx, and fails if a secret is in anything that it wrote.
func (n *nginx) stopWithoutTrace(secret string) {
	n.t.Helper()
	must(n.t, n.End(syscall.SIGTERM))
	if logs := n.logs(); strings.Contains(logs, secret) {
		n.t.Errorf("%s is in the logs:\n%.4000s", secret, logs)
	}
}
