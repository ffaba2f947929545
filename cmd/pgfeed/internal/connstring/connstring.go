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
	if path := systemServiceFile(); path != "" {
		text = withDefault(text, "servicefile", path)
	}
	config, extra, err := parse(text)
	if err != nil {
		return nil, err
	}
	// pgx chooses TLS and searches the password file before it has these defaults of libpq's.
	completed := text
	if config.ConnConfig.Database == "" {
		completed = withDefault(completed, "dbname", config.ConnConfig.User)
	}
	if extra["hostaddr"] != "" && isSocket(config.ConnConfig.Host) {
		completed = withDefault(completed, "host", extra["hostaddr"])
	}
	if completed != text {
		if config, extra, err = parse(completed); err != nil {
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
	return config, extra.restrictTLS(conn)
}

// parse returns pgx's reading of a string, and the keywords that are left for this package to apply.
func parse(text string) (*pgxpool.Config, extras, error) {
	if err := checkSyntax(text); err != nil {
		return nil, nil, err
	}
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

// systemServiceFile returns libpq's second place for services, which pgx does not know, if the user has no file.
func systemServiceFile() string {
	if os.Getenv("PGSERVICEFILE") != "" || exists(inHome(".pg_service.conf")) {
		return ""
	}
	path := filepath.Join(cmp.Or(os.Getenv("PGSYSCONFDIR"), "/etc/postgresql-common"), "pg_service.conf")
	if !exists(path) {
		return ""
	}
	return path
}

func inHome(path string) string {
	home, _ := os.UserHomeDir()
	return filepath.Join(home, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
