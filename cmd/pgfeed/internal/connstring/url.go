package connstring

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

const urlScheme = "postgres://"

func isURL(text string) bool { return strings.HasPrefix(text, urlScheme) }

// rawURL is a URL that is cut where libpq cuts it, and not decoded. net/url cuts elsewhere, and allows only one host.
type rawURL struct {
	// userinfo ends with its @, and location has the hosts and the database.
	userinfo, location string
	query              []string
}

// splitURL takes what follows the scheme.
func splitURL(text string) (u rawURL) {
	if i := strings.IndexAny(text, "@/"); i >= 0 && text[i] == '@' {
		u.userinfo, text = text[:i+1], text[i+1:]
	}
	u.location, text, _ = strings.Cut(text, "?")
	u.query = strings.FieldsFunc(text, func(char rune) bool { return char == '&' })
	return u
}

func (u *rawURL) String() string {
	return urlScheme + u.userinfo + u.location + "?" + strings.Join(u.query, "&")
}

// escapeEquals admits a value such as options=-cjit=off, which other drivers take and libpq does not.
func (u *rawURL) escapeEquals() {
	for i, parameter := range u.query {
		if name, value, found := strings.Cut(parameter, "="); found {
			u.query[i] = name + "=" + strings.ReplaceAll(value, "=", "%3D")
		}
	}
}

// translateSSL keeps ssl=true from weakening TLS. pgx takes it for sslmode=require, and JDBC for verify-full.
func (u *rawURL) translateSSL(isJDBC bool) {
	has := func(prefix string) bool {
		return slices.ContainsFunc(u.query, func(parameter string) bool { return strings.HasPrefix(parameter, prefix) })
	}
	switch i := slices.Index(u.query, "ssl=true"); {
	case i >= 0 && has("sslmode=verify-"):
		u.query = slices.Delete(u.query, i, i+1)
	case i >= 0 && isJDBC && !has("sslmode="):
		u.query[i] = "sslmode=verify-full"
	}
}

var (
	// mayHaveAt matches the parameters that take a name, a path or a password, as in user=me@server.
	mayHaveAt = regexp.MustCompile(`^(?:user|dbname|host|options|(?:fallback_)?application_name|password|passfile|service|servicefile|ssl[a-z]+)=`)
	// queryStart matches a query in what libpq takes for the user and password, because a later value has an @.
	queryStart = regexp.MustCompile(`\?(?:.*&)?(?:user|password|sslpassword)=`)
)

// check refuses a URL whose password may have an @ or a / that is not encoded.
// The rest of it would be looked up as a host, or be sent as a database's name.
func (u *rawURL) check() error {
	user, _, _ := strings.Cut(u.userinfo, ":")
	if strings.Contains(strings.ToUpper(user), "%3A") || queryStart.MatchString(u.userinfo) {
		return errUnescaped
	}
	// A password lies between a colon and an @, so a later @ gives it away.
	_, afterColon, hasColon := strings.Cut(u.userinfo+u.location, ":")
	hasStrayAt := func(parameter string) bool {
		return strings.Contains(parameter, "@") && !mayHaveAt.MatchString(parameter)
	}
	if strings.Contains(u.location, "@") && strings.Contains(afterColon, "@") || hasColon && slices.ContainsFunc(u.query, hasStrayAt) {
		return errUnescaped
	}
	if strings.ContainsAny(u.location+strings.Join(u.query, ""), " \t\r\n") {
		return errors.New("the URL has a space or a second line; remove what follows it, and write a space as %20")
	}
	return nil
}
