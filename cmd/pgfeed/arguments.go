package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
)

var (
	// connectionLike matches a connection string, or a piece of one, that may hold a password.
	connectionLike = regexp.MustCompile(`(?i)postgres(?:ql)?(?:\+\w+)?:/.*(?:@|password=)|(?:^|[\s;'"])(?:ssl|pg)?password\s*=`)
	// urlEnd matches what follows a space in a URL's password. No table is named so without quotes.
	urlEnd         = regexp.MustCompile(`^[^"]*@`)
	connectionFlag = regexp.MustCompile(`^--(?:database|state|history)-url\b`)
	fileFlag       = regexp.MustCompile(`^--[a-z]+-(?:key|cert|creds)$`)
	secretFlag     = regexp.MustCompile(`^--[a-z-]*(?:token|secret|-url)\b`)
	longFlag       = regexp.MustCompile(`^--[a-z-]+(?:=|$)`)
	strayError     = regexp.MustCompile(`^unexpected |^unknown flag `)
	misspeltFlag   = regexp.MustCompile(`^unknown flag --[a-z-]+(?:,|$)`)
)

// parse reads the command line without ever showing a password. kong quotes what it
// cannot place, and a connection string that the shell has split is full of such pieces.
func parse(parser *kong.Kong, arguments []string) (*kong.Context, error) {
	// The parser would take it for a flag, and quote it.
	if i := slices.IndexFunc(arguments, func(argument string) bool { return strings.HasPrefix(argument, "-----BEGIN") }); i >= 0 {
		if i > 0 && fileFlag.MatchString(arguments[i-1]) {
			return nil, fmt.Errorf("%s takes a file's name, and not its content", arguments[i-1])
		}
		return nil, fmt.Errorf("argument %d is a PEM key or certificate, and no shared secret; tokens that a private key has signed need --jwks-url", i+1)
	}
	command, err := parser.Parse(arguments)
	if err != nil {
		return nil, redact(err, arguments)
	}
	// A piece that kong has placed would be sent to Postgres as a table's name, or be logged.
	for i, argument := range arguments {
		flag, value := "", argument
		if longFlag.MatchString(argument) {
			flag, value, _ = strings.Cut(argument, "=")
		} else if i > 0 && !strings.Contains(arguments[i-1], "=") {
			flag = arguments[i-1]
		}
		if !secretFlag.MatchString(flag) && (connectionLike.MatchString(value) || splitFlag(arguments) != "" && urlEnd.MatchString(value)) {
			return nil, fmt.Errorf("argument %d looks like a connection string or a part of one; give the whole string to --database-url, in quotes", i+1)
		}
	}
	return command, nil
}

// redactedError keeps kong's exit code.
type redactedError struct {
	text string
	code kong.ExitCoder
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) ExitCode() int { return e.code.ExitCode() }

func redact(err error, arguments []string) error {
	text := err.Error()
	if flag := splitFlag(arguments); flag != "" && strayError.MatchString(text) && !misspeltFlag.MatchString(text) {
		text = "unexpected argument after " + flag + "; put the whole connection string in quotes"
	}
	// Any word after forward may be a secret, as a webhook's path often is.
	isForward := slices.Contains(arguments, "forward")
	if isForward && strayError.MatchString(text) && !misspeltFlag.MatchString(text) {
		text = "there are more arguments than a queue and a destination; put a URL in quotes, and give each secret its own --secret"
	}
	values := slices.Clone(arguments)
	for _, assignment := range slices.Concat(arguments, os.Environ()) {
		if _, value, found := strings.Cut(assignment, "="); found {
			values = append(values, value)
		}
	}
	for _, value := range values {
		value = strings.TrimPrefix(value, "@")
		if connectionLike.MatchString(value) || strings.Contains(value, "@") || isForward && strings.Contains(value, "://") {
			quoted := strconv.Quote(value)
			text = strings.NewReplacer(value, "[a connection string]", quoted[1:len(quoted)-1], "[a connection string]").Replace(text)
		}
	}
	if parsing, ok := errors.AsType[*kong.ParseError](err); ok {
		return redactedError{text, parsing}
	}
	return errors.New(text)
}

// splitFlag returns a connection flag whose value is followed by something other than a flag.
func splitFlag(arguments []string) string {
	for i, argument := range arguments {
		next := i + 2
		if strings.Contains(argument, "=") {
			next = i + 1
		}
		if flag := connectionFlag.FindString(argument); flag != "" && next < len(arguments) && !longFlag.MatchString(arguments[next]) {
			return flag
		}
	}
	return ""
}
