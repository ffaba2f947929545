package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/secrets"
)

// certificateFiles lets a certificate be renewed without dropping every stream.
type certificateFiles struct {
	chain, key string

	mu         sync.Mutex
	loaded     *tls.Certificate
	modifiedAt time.Time
}

// load keeps the last good pair while the files are half replaced.
func (c *certificateFiles) load(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, err := os.Stat(c.chain)
	if err == nil && (c.loaded == nil || !info.ModTime().Equal(c.modifiedAt)) {
		var pair tls.Certificate
		if pair, err = c.read(); err == nil {
			c.loaded, c.modifiedAt = &pair, info.ModTime()
		}
	}
	if c.loaded == nil {
		return nil, err
	}
	return c.loaded, nil
}

// maxPEMBytes has room for a system's whole bundle of authorities.
const maxPEMBytes = 1 << 20

func (c *certificateFiles) read() (tls.Certificate, error) {
	// It may have come from a variable, and the error of opening it would quote it.
	if secrets.IsPEM(c.key) {
		return tls.Certificate{}, errors.New("give the name of the key's file, and not its content")
	}
	chain, badChain := readFile(c.chain, maxPEMBytes)
	key, badKey := readFile(c.key, maxPEMBytes)
	if err := cmp.Or(badChain, badKey); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair([]byte(chain), []byte(key))
}

// pemPath names a file of keys or certificates.
type pemPath string

func (p pemPath) isText() bool { return secrets.IsPEM(string(p)) }

func (p pemPath) path() string { return strings.TrimPrefix(string(p), "@") }

// tlsConfig returns nil if no flag asks for TLS.
func (f *destinationFlags) tlsConfig() (*tls.Config, error) {
	if !f.TLS && f.CACert == "" && f.ClientCert == "" {
		return nil, nil
	}
	config := &tls.Config{}
	if f.CACert != "" {
		certificates, err := readFile(f.CACert.path(), maxPEMBytes)
		if err != nil {
			return nil, fmt.Errorf("--ca-cert: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(certificates)) {
			return nil, fmt.Errorf("--ca-cert: %s has no PEM certificate", f.CACert)
		}
	}
	if f.ClientCert != "" {
		files := &certificateFiles{chain: f.ClientCert.path(), key: f.ClientKey.path()}
		if _, err := files.load(nil); err != nil {
			return nil, fmt.Errorf("--client-cert and --client-key: %w", err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return files.load(nil) }
	}
	return config, nil
}
