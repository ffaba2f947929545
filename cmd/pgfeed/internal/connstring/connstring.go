// Package connstring reads a connection string as psql does, and as people paste it.
//
// pgx does the parsing. This package adds three things: it removes what comes with a
// pasted string, it applies or refuses the keywords of libpq that pgx would send to the
// server, and it refuses a string in which a password has spilled into another part.
package connstring

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Parse combines a string with its service file and the PG* variables.
// It fails, naming the parameter, for any that it cannot honour. No error shows a password.
func Parse(pasted string) (*pgxpool.Config, error) {
	text, err := clean(pasted)
	if err != nil {
		return nil, err
	}
	text, sendsName, err := complete(text)
	if err != nil {
		return nil, err
	}
	config, extra, err := parse(text)
	if err != nil {
		// Without TLS, libpq does not read the root certificate.
		plain, plainExtra, failure := parse(withOverride(text, "sslrootcert", ""))
		if failure != nil || slices.ContainsFunc(attempts(&plain.ConnConfig.Config), usesTLS) {
			return nil, err
		}
		config, extra = plain, plainExtra
	}
	if strings.HasPrefix(extra["requiressl"], "1") && slices.ContainsFunc(attempts(&config.ConnConfig.Config), isInTheClear) {
		if config, extra, err = parse(withDefault(text, "sslmode", "require")); err != nil {
			return nil, err
		}
	}

	conn := &config.ConnConfig.Config
	if name := extra["fallback_application_name"]; name != "" && conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = name
	}
	conn.DialFunc = extra.dialer(conn.ConnectTimeout).DialContext
	extra.balanceHosts(config)
	if err := extra.applyHostAddresses(conn); err != nil {
		return nil, err
	}
	return config, extra.restrictTLS(conn, sendsName)
}

// To libpq, a negative timeout is none.
var negativeTimeout = regexp.MustCompile(`(?:^|[\s?&])connect_timeout\s*=\s*'?-\d`)

// complete adds what libpq would assume, and pgx needs before it chooses TLS and searches the password file.
// It also tells whether sslsni lets a host's name be sent, which pgx shows only where it verifies none.
func complete(text string) (_ string, sendsName bool, err error) {
	if err := checkSyntax(text); err != nil {
		return "", false, err
	}
	if negativeTimeout.MatchString(text) {
		text = withOverride(text, "connect_timeout", "0")
	}
	// The probe reads no file for TLS. Its one port suits any number of hosts, which may yet come from hostaddr.
	probe := text
	for name, value := range map[string]string{"port": "5432", "sslmode": "require", "sslrootcert": "", "sslcert": "", "sslkey": ""} {
		probe = withOverride(probe, name, value)
	}
	config, extra, err := parse(probe)
	// libpq has a second place for services.
	if path := filepath.Join(cmp.Or(os.Getenv("PGSYSCONFDIR"), "/etc/postgresql-common"), "pg_service.conf"); err != nil && exists(path) {
		if found, foundExtra, failure := parse(withOverride(probe, "servicefile", path)); failure == nil {
			text, config, extra, err = withOverride(text, "servicefile", path), found, foundExtra, nil
		}
	}
	if err != nil {
		return "", false, err
	}
	conn := &config.ConnConfig.Config
	if conn.Database == "" {
		text = withDefault(text, "dbname", conn.User)
	}
	if extra["hostaddr"] != "" {
		text = withOverride(text, "host", extra.hostNames(conn))
	}
	return text, slices.ContainsFunc(attempts(conn), func(a *pgconn.FallbackConfig) bool { return usesTLS(a) && a.TLSConfig.ServerName != "" }), nil
}

// parse returns pgx's reading of a string, and the keywords that are left for this package to apply.
func parse(text string) (*pgxpool.Config, extras, error) {
	config, err := pgxpool.ParseConfig(text)
	if err != nil {
		return nil, nil, withoutPassword(err)
	}
	conn := &config.ConnConfig.Config
	if err := checkSpills(conn, text); err != nil {
		return nil, nil, err
	}
	extra, err := takeExtras(conn.RuntimeParams)
	if err != nil {
		return nil, nil, err
	}
	return config, extra, checkServerSettings(conn.RuntimeParams)
}

// checkSyntax comes first, because pgx's own message would quote the piece that it cannot read.
func checkSyntax(text string) error {
	// With no key allowed, pgx stops as soon as it has split the string. Only a failure to split has a cause.
	options := pgconn.ParseConfigOptions{ConnStringAllowedKeys: []string{}}
	_, err := pgconn.ParseConfigWithOptions(withDefault(text, "port", "5432"), options)
	switch {
	case errors.Unwrap(err) == nil:
		return nil
	case isURL(text):
		return errUnescaped
	}
	return errMalformed
}

func inHome(path string) string {
	home, _ := os.UserHomeDir()
	return filepath.Join(home, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
