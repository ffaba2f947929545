package connstring

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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

// checkTLSFiles comes before pgx, which would read them whatever their size.
func (s settings) checkTLSFiles() error {
	const mostBytes = 1 << 20
	for _, name := range []string{"sslrootcert", "sslcert", "sslkey"} {
		if info, err := os.Stat(s[name]); err == nil && info.Size() > mostBytes {
			return fmt.Errorf("the file of %s is over the limit of 1 MiB", name)
		}
	}
	return nil
}

// restrictTLS applies or refuses the settings of TLS that pgx passes over.
func (s settings) restrictTLS(conn *pgconn.Config) error {
	oldest, newest := tlsVersions[strings.ToLower(s["ssl_min_protocol_version"])], tlsVersions[strings.ToLower(s["ssl_max_protocol_version"])]
	if oldest == 0 {
		oldest = tls.VersionTLS12
	}
	if newest != 0 && newest < oldest {
		return errors.New("ssl_max_protocol_version is below ssl_min_protocol_version")
	}
	if s["sslnegotiation"] == "direct" && (s["sslmode"] == "disable" || s["sslmode"] == "allow") {
		return errors.New("sslnegotiation=direct needs sslmode=require or stronger")
	}
	for _, attempt := range slices.Concat(attemptsByHost(conn)...) {
		config := attempt.TLSConfig
		if config == nil {
			continue
		}
		config.MinVersion, config.MaxVersion = oldest, newest
		if config.RootCAs != nil && (!config.InsecureSkipVerify || config.VerifyPeerCertificate != nil) {
			if err := refuseDefaultCRL(); err != nil {
				return err
			}
		}
		if s["sslsni"] == "0" && !config.InsecureSkipVerify {
			verifyWithoutSNI(config)
		}
	}
	return nil
}

// refuseDefaultCRL keeps pgfeed from trusting a certificate that psql would find revoked.
func refuseDefaultCRL() error {
	home, _ := os.UserHomeDir()
	path := filepath.Join(home, ".postgresql", "root.crl")
	if _, err := os.Stat(path); err == nil {
		return fmt.Errorf("sslcrl is not supported, and its default, %s, exists", path)
	}
	return nil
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
