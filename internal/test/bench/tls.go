package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
)

// trustingTLS is for the benchmark's own servers on loopback.
var trustingTLS = &tls.Config{InsecureSkipVerify: true}

// tlsFlags saves a certificate and its key, and returns the flags that serve them.
func (b *bench) tlsFlags() ([]string, error) {
	sample := httptest.NewTLSServer(nil)
	defer sample.Close()
	pair := sample.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	certificatePath, keyPath := filepath.Join(b.folder, "cert.pem"), filepath.Join(b.folder, "key.pem")
	return []string{"--tls-cert", certificatePath, "--tls-key", keyPath}, cmp.Or(err,
		os.WriteFile(certificatePath, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), 0o600),
		os.WriteFile(keyPath, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}

func awaitTLS(ctx context.Context, url string) error {
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: trustingTLS, DisableKeepAlives: true}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	return eventually(ctx, func() error {
		response, err := web.Do(request)
		if err != nil {
			return err
		}
		if err = response.Body.Close(); response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return err
	})
}

func (k serverKind) overTLS(name string) serverKind {
	k.name, k.protocol.isTLS = name, true
	return k
}

// tlsWorkload is the hot one again, for the transports that cannot write as a plain WebSocket does.
func tlsWorkload(ctx context.Context, b *bench) (report, error) {
	const bareTLS, ownTLS, sse = "floor, TLS", "pgfeed, TLS", "pgfeed, server-sent events"
	flags, err := b.tlsFlags()
	if err != nil {
		return report{}, err
	}
	l := b.hotLoad(b.count(1000), b.count(50))
	rows, err := b.compare(ctx, b.liveContenders(l,
		b.floor(flags...).overTLS(bareTLS), b.pgfeed("", nativeProtocol, flags...).overTLS(ownTLS), b.floor(), b.pgfeed(sse, sseProtocol))...)
	return report{
		load:    fmt.Sprintf("%d subscribers to one account; %v.", len(l.filters), l),
		columns: liveColumns,
		rows:    rows,
		targets: []target{{of: ownTLS, against: bareTLS, metric: cpuPerDelivery, atMost: 1.5}, {of: sse, against: floorName, metric: cpuPerDelivery, atMost: 2}},
	}, err
}
