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

// withDefault adds a setting before the string's own, which therefore win.
func withDefault(text, name, value string) string { return withSetting(text, name, value, false) }

// withOverride adds a setting that wins.
func withOverride(text, name, value string) string { return withSetting(text, name, value, true) }

func withSetting(text, name, value string, isLast bool) string {
	place := func(others []string, setting string) []string {
		if isLast {
			return append(others, setting)
		}
		return append([]string{setting}, others...)
	}
	if !isURL(text) {
		// A last value that is empty would take the next setting for its own.
		if emptyLastValue.MatchString(text) {
			text += "''"
		}
		return strings.Join(place([]string{text}, fmt.Sprintf("%s='%s'", name, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value))), " ")
	}
	u := splitURL(strings.TrimPrefix(text, urlScheme))
	// libpq does not read + as a space.
	u.query = place(u.query, name+"="+strings.ReplaceAll(url.QueryEscape(value), "+", "%20"))
	return u.String()
}

var emptyLastValue = regexp.MustCompile(`(?:^|\s)\w+\s*=\s*$`)
