package connstring

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

var (
	// wrappers match a string as it stands in a shell, a .env file or a web page, and capture what is inside.
	wrappers = []*regexp.Regexp{
		regexp.MustCompile(`(?s)^(?:"(.*)"|'(.*)'|` + "`(.*)`" + `|“(.*)”|‘(.*)’);?$`),
		regexp.MustCompile(`(?s)^(?:\$ )?psql\s+(?:-d\s+|--dbname[=\s])?([^-\s].*)$`),
		regexp.MustCompile(`(?s)^(?:export\s+)?(?:[A-Z0-9_]*(?:URL|URI|DSN)|[\w.]*\burl)\s*(?:=|:\s)(.*)$`),
	}
	psqlCommand    = regexp.MustCompile(`^(?:\$ |PG\w+=\S*\s+)*psql\s`)
	anyScheme      = regexp.MustCompile(`(?i)^(?:jdbc:)?[a-z][a-z0-9+._-]*://`)
	postgresScheme = regexp.MustCompile(`(?i)^(jdbc:)?postgres(?:ql)?(?:\+\w+)?://`)
	databaseName   = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.$-]*$`)
)

// clean returns a string in one of pgx's two forms: a URL, or key=value pairs.
func clean(pasted string) (string, error) {
	text := unwrap(pasted)
	switch scheme := postgresScheme.FindStringSubmatch(text); {
	case scheme != nil:
		u := splitURL(text[len(scheme[0]):])
		u.escapeEquals()
		u.translateSSL(scheme[1] != "")
		return u.String(), u.check()
	case anyScheme.MatchString(text):
		return "", errors.New("its scheme is not postgres:// or postgresql://")
	case psqlCommand.MatchString(text):
		return "", errors.New("it is a psql command with options; write postgres://user:password@host:5432/database")
	case databaseName.MatchString(text):
		return "dbname=" + text, nil
	}
	return text, nil
}

func unwrap(text string) string {
	text = strings.TrimSpace(text)
	for _, wrapper := range wrappers {
		if inside := wrapper.FindStringSubmatch(text); inside != nil {
			return unwrap(strings.Join(inside[1:], ""))
		}
	}
	return text
}

// withDefault puts a parameter before a clean string's own, since the last of a name wins.
func withDefault(text, name, value string) string {
	if !isURL(text) {
		return fmt.Sprintf("%s='%s' %s", name, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value), text)
	}
	u := splitURL(strings.TrimPrefix(text, urlScheme))
	// libpq does not read + as a space.
	escaped := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	u.query = append([]string{name + "=" + escaped}, u.query...)
	return u.String()
}
