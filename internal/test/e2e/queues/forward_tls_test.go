package queues_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// mutualTLS returns a server's configuration that demands a client's certificate, and the forwarder's flags for it.
func mutualTLS(t *testing.T) (*tls.Config, []string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	certificatePEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	certificateFile, keyFile := fileWith(t, certificatePEM), fileWith(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}))

	config := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(),
	}
	config.ClientCAs.AppendCertsFromPEM(certificatePEM)
	return config, []string{"--ca-cert", certificateFile, "--client-cert", certificateFile, "--client-key", keyFile}
}

func fileWith(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestWebhookOverMutualTLS(t *testing.T) {
	t.Parallel()
	_, s := harness.WithJobs(t, 3)
	s.Fill("work", "max_attempts=1", 3)
	config, flags := mutualTLS(t)
	e := &harness.Webhook{T: t, Secret: harness.WebhookSecret, Answer: harness.Answering(http.StatusOK)}
	secure := httptest.NewUnstartedServer(e)
	secure.TLS, secure.EnableHTTP2 = config, true
	secure.StartTLS()
	t.Cleanup(secure.Close)
	destination := "https://" + secure.Listener.Addr().String() + "/hush?key=hush"
	access := []string{"--secret", harness.WebhookSecret, "--user", "me", "--password", "hush"}

	s.Forward(t, "work", destination, access...).AwaitOutage("unknown authority")
	s.Forward(t, "work", destination, append(access, flags...)...)
	e.AwaitTaken(3)
}
