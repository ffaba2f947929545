package connstring

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// These errors quote nothing, since any piece of a malformed string may be part of its password.
var (
	errUnescaped = errors.New("the URL is ambiguous: in its user, password, database and parameters, special characters must be " +
		"percent-encoded, such as @ as %40, / as %2F, ? as %3F, & as %26, % as %25 and a space as %20")
	errMalformed = errors.New("it is not a URL that starts with postgres://, nor key=value pairs, nor a database's name; " +
		`check its quotes, and write a value with a space or a quote as password='it\'s here'`)
	errAfterPassword = errors.New("an unknown parameter follows the password; if it is part of the password, " +
		"quote that, or in a URL write & as %26; if it is a setting of the server, put it before the password")
	errHoldsPassword = errors.New("seems to hold a password or a whole connection string; " +
		"separate key=value pairs by spaces and a URL's parameters by &, and leave no value empty")
)

var (
	// holdsPassword matches a value that has taken in a URL or the password's pair, as after a wrong separator.
	holdsPassword = regexp.MustCompile(`(?i)://.*@|(?:^|[^\w.])(?:ssl|pg)?(?:password|pwd)\s*=`)
	credentials   = regexp.MustCompile(`:.*@`)
	// passwordPair also captures the value, if quotes leave no doubt where that ends.
	passwordPair  = regexp.MustCompile(`password\s*=\s*('(?:\\.|[^'\\])*'(?:\s|$))?`)
	parameterName = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
	hostName      = regexp.MustCompile(`^[\pL\pN_.-]+$`)
)

// withoutPassword drops the string from one of pgx's errors. The rest may still quote one value.
func withoutPassword(err error) error {
	if parsing, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		parsing.ConnString = "..."
	}
	if holdsPassword.MatchString(err.Error()) {
		return fmt.Errorf("a parameter or a PG* variable %w", errHoldsPassword)
	}
	return err
}

// checkSpills refuses a piece of the password in anything that is looked up, sent or shown.
func checkSpills(conn *pgconn.Config, text string) error {
	for name := range conn.RuntimeParams {
		switch {
		case !isFamiliar(name) && followsPassword(text, name):
			return errAfterPassword
		case !parameterName.MatchString(name) && isURL(text):
			return errUnescaped
		case !parameterName.MatchString(name):
			return errMalformed
		}
	}
	for name, value := range conn.RuntimeParams {
		// Any other name is refused later, with better advice.
		if (isServerSetting(name) || isExtra(name)) && holdsPassword.MatchString(value) {
			return fmt.Errorf("%s %w", name, errHoldsPassword)
		}
	}
	for name, value := range map[string]string{"user or PGUSER": conn.User, "dbname or PGDATABASE": conn.Database} {
		if holdsPassword.MatchString(value) || credentials.MatchString(value) {
			return fmt.Errorf("%s %w", name, errHoldsPassword)
		}
	}
	for _, attempt := range attempts(conn) {
		switch host := attempt.Host; {
		case holdsPassword.MatchString(host):
			return fmt.Errorf("host or PGHOST %w", errHoldsPassword)
		case !hostName.MatchString(host) && !isAddress(host) && !isSocket(host):
			return errors.New("host or PGHOST must be a host's name, an IP address or an absolute path")
		}
	}
	return nil
}

// followsPassword reports whether a name comes after a password that has no quotes, and so may be the rest of it.
func followsPassword(text, name string) bool {
	for _, match := range passwordPair.FindAllStringSubmatchIndex(text, -1) {
		if isQuoted := match[2] >= 0; !isQuoted && strings.Contains(text[match[1]:], name) {
			return true
		}
	}
	return false
}
