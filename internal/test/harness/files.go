package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// RepositoryFile reads a file of the repository, with each given text replaced by the one after it.
func RepositoryFile(t *testing.T, path string, replacements ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(pgtest.Root(), path))
	must(t, err)
	for i := 0; i < len(replacements); i += 2 {
		if !strings.Contains(string(text), replacements[i]) {
			t.Fatalf("%s no longer has %q", path, replacements[i])
		}
	}
	return strings.NewReplacer(replacements...).Replace(string(text))
}

// Captures returns the pattern's first group for each match, of which there must be one.
func Captures(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if found == nil {
		t.Fatalf("nothing matches %s in:\n%s", pattern, text)
	}
	return found
}

func SaveIn(t *testing.T, folder, name, text string) (path string) {
	t.Helper()
	path = filepath.Join(folder, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Certificate is self-signed, for certifiedName.
type Certificate struct {
	ChainFile, KeyFile string
	Roots              *x509.CertPool
}

const CertifiedName = "feed.example"

func NewCertificate(t *testing.T) Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{CertifiedName}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)

	folder, roots := t.TempDir(), x509.NewCertPool()
	chain := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	roots.AppendCertsFromPEM(chain)
	return Certificate{
		ChainFile: SaveIn(t, folder, "chain.pem", string(chain)),
		KeyFile:   SaveIn(t, folder, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))),
		Roots:     roots,
	}
}

const AlertsFile = "deploy/prometheus/alerts.yml"
