// Package connstring reads a connection string as psql does, and as people paste it.
//
// pgx alone sends what it does not know to the server, and quotes what it cannot
// parse. A password with a stray character would then end up in a log. So the string
// is taken apart and checked here first, and no error quotes a part that may be one.
package connstring

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// settings are connection parameters by their keywords.
type settings map[string]string

// Parse combines a string with its service file and the PG* variables.
// It fails, naming the parameter, for any that it cannot honour.
func Parse(text string) (*pgxpool.Config, error) {
	given, err := split(text)
	if err != nil {
		return nil, err
	}
	s, err := withDefaults(given)
	if err != nil {
		return nil, err
	}
	if err := s.nameHosts(); err != nil {
		return nil, err
	}
	s.adaptToPgx()
	if err := s.checkTLSFiles(); err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(s.String())
	if err != nil {
		return nil, withoutString(err)
	}
	conn := &config.ConnConfig.Config
	maps.DeleteFunc(conn.RuntimeParams, func(name, _ string) bool {
		_, isKeyword := keywords[name]
		return isKeyword && name != "options" && name != "application_name"
	})
	if name := cmp.Or(s["application_name"], s["fallback_application_name"]); name != "" {
		conn.RuntimeParams["application_name"] = name
	}
	conn.DialFunc = s.dialer().DialContext
	s.placeHosts(config)
	return config, s.restrictTLS(conn)
}

// adaptToPgx rewrites what libpq accepts and pgx would refuse or read otherwise.
func (s settings) adaptToPgx() {
	if _, given := s["connect_timeout"]; given {
		s["connect_timeout"] = fmt.Sprint(max(0, s.number("connect_timeout")))
	}
	if s["sslmode"] == "disable" && s["sslrootcert"] != "system" {
		s["sslrootcert"] = ""
	}
	// The password file is searched by the database's name.
	s["dbname"] = cmp.Or(s["dbname"], s["user"])
}

// String quotes every value, which leaves pgx one way to read it.
func (s settings) String() string {
	var text strings.Builder
	escaper := strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	for _, name := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintf(&text, "%s='%s' ", name, escaper.Replace(s[name]))
	}
	return text.String()
}

// withoutString keeps the reason of one of pgx's errors, and drops the string that it quotes.
func withoutString(err error) error {
	if parsing, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		parsing.ConnString = ""
	}
	reason := strings.TrimPrefix(err.Error(), "cannot parse ``: ")
	if strings.Contains(reason, "TLS") {
		reason += "; check sslrootcert, sslcert, sslkey and sslpassword"
	}
	return errors.New(reason)
}
