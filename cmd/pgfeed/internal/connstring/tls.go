package connstring

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

var tlsVersions = map[string]uint16{
	"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
}

func tlsVersion(value string) error {
	if tlsVersions[strings.ToLower(value)] == 0 {
		return errors.New("must be TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3")
	}
	return nil
}

// restrictTLS applies or refuses the settings of TLS that pgx passes over.
func (e extras) restrictTLS(conn *pgconn.Config, sendsName bool) error {
	oldest := cmp.Or(tlsVersions[strings.ToLower(e["ssl_min_protocol_version"])], tls.VersionTLS12)
	newest := tlsVersions[strings.ToLower(e["ssl_max_protocol_version"])]
	if newest != 0 && newest < oldest {
		return errors.New("ssl_max_protocol_version is below ssl_min_protocol_version")
	}
	if err := oneOf("postgres", "direct")(cmp.Or(conn.SSLNegotiation, "postgres")); err != nil {
		return fmt.Errorf("sslnegotiation %w", err)
	}
	for _, attempt := range attempts(conn) {
		config := attempt.TLSConfig
		if config == nil {
			continue
		}
		config.MinVersion, config.MaxVersion = oldest, newest
		// pgfeed must not trust a certificate that psql would find revoked.
		verifies := config.RootCAs != nil && (!config.InsecureSkipVerify || config.VerifyPeerCertificate != nil)
		if path := inHome(".postgresql/root.crl"); verifies && exists(path) {
			return fmt.Errorf("sslcrl is not supported, and its default, %s, exists", path)
		}
		if !sendsName && !config.InsecureSkipVerify {
			verifyWithoutSNI(config)
		}
	}
	return nil
}

func usesTLS(attempt *pgconn.FallbackConfig) bool { return attempt.TLSConfig != nil }

func isInTheClear(attempt *pgconn.FallbackConfig) bool {
	return !usesTLS(attempt) && !isSocket(attempt.Host)
}

// verifyWithoutSNI checks the host's name itself, since crypto/tls sends any name that it is to check.
func verifyWithoutSNI(config *tls.Config) {
	host, roots := config.ServerName, config.RootCAs
	config.ServerName, config.InsecureSkipVerify = "", true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
}
