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

	"github.com/pgfeed/pgfeed/internal/lib/secrets"
)

var (
	longFlag       = regexp.MustCompile(`^--[a-z-]+(?:=|$)`)
	secretFlag     = regexp.MustCompile(`^--[a-z-]*(?:token|secret|password|header|-url)(?:=|$)`)
	connectionFlag = regexp.MustCompile(`^--(?:database|state|history|slot)-url(?:=|$)`)
	fileFlag       = regexp.MustCompile(`^--[a-z]+-(?:key|cert|creds)$`)

	// connectionString matches one that has a password, or the pair with the password alone.
	connectionString = regexp.MustCompile(`(?i)postgres(?:ql)?(?:\+\w+)?:/.*(?:@|password=)|(?:^|[\s;'"])(?:ssl|pg)?password\s*=`)
	// urlEnd matches what follows a space in a URL's password. No table is named so without quotes.
	urlEnd = regexp.MustCompile(`^[^"]*@`)
	// mayHoldSecret takes in any URL, since a webhook's path is often a secret.
	mayHoldSecret = regexp.MustCompile(`(?i)://|:.*@|password\s*=`)
)

// parse reads the command line without ever showing a secret. kong quotes what it
// cannot place, and a connection string that the shell has split is full of such pieces.
func parse(parser *kong.Kong, arguments []string) (*kong.Context, error) {
	for i := range arguments {
		if err := checkArgument(arguments[:i], arguments[i]); err != nil {
			return nil, usageError(err.Error())
		}
	}
	command, err := parser.Parse(arguments)
	if err == nil {
		return command, nil
	}
	if parsing, ok := errors.AsType[*kong.ParseError](err); ok {
		if i, found := strayArgument(parsing.Context); found && slices.ContainsFunc(arguments[:i], takesSecret) {
			return nil, usageError(fmt.Sprintf("argument %d is one too many; put a URL or a connection string in quotes, and give each secret its own flag", i+1))
		}
	}
	return nil, usageError(hideSecrets(err.Error(), arguments))
}

// usageError is a mistake in the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

// ExitCode is the one that kong gives such mistakes.
func (usageError) ExitCode() int { return 80 }

// checkArgument refuses a secret in the wrong place. It would be quoted, logged, or sent to Postgres as a table's name.
func checkArgument(before []string, argument string) error {
	flag, value, isSeparate := "", argument, false
	if longFlag.MatchString(argument) {
		flag, value, _ = strings.Cut(argument, "=")
	} else if last := len(before) - 1; last >= 0 && longFlag.MatchString(before[last]) && !strings.Contains(before[last], "=") {
		flag, isSeparate = before[last], true
	}
	number := len(before) + 1
	switch {
	case secrets.IsPEM(value) && fileFlag.MatchString(flag):
		return fmt.Errorf("%s takes a file's name, and not its content", flag)
	case secrets.IsPEM(value):
		return fmt.Errorf("argument %d: %w", number, secrets.ErrPEM)
	case secretFlag.MatchString(flag) && isSeparate && strings.HasPrefix(value, "-"):
		return fmt.Errorf("%s has no value; write one that begins with - as %[1]s=VALUE", flag)
	case secretFlag.MatchString(flag):
		return nil
	case connectionString.MatchString(value), flag == "" && urlEnd.MatchString(value) && slices.ContainsFunc(before, connectionFlag.MatchString):
		return fmt.Errorf("argument %d looks like a connection string or a part of one; give the whole string to --database-url, in quotes", number)
	}
	return nil
}

// takesSecret reports whether what follows an argument is a secret. A forwarder's destination is one.
func takesSecret(argument string) bool {
	return secretFlag.MatchString(argument) || argument == "forward"
}

// strayArgument returns the index at which kong has stopped, if that argument is no flag and kong has no place for it.
func strayArgument(command *kong.Context) (index int, found bool) {
	unread := command.Path[len(command.Path)-1].Remainder()
	if command.Error == nil || len(unread) == 0 || longFlag.MatchString(unread[0]) {
		return 0, false
	}
	wasRefused := func(place *kong.Positional) bool { return place.Active && !place.Set }
	if node := command.Selected(); node != nil && slices.ContainsFunc(node.Positional, wasRefused) {
		return 0, false
	}
	return max(0, len(command.Args)-len(unread)), true
}

// hideSecrets removes from a message each argument or variable that may hold a secret.
func hideSecrets(message string, arguments []string) string {
	values := slices.Clone(arguments)
	for _, assignment := range slices.Concat(arguments, os.Environ()) {
		if _, value, found := strings.Cut(assignment, "="); found {
			values = append(values, value)
		}
	}
	for _, value := range values {
		if value = strings.TrimPrefix(value, "@"); mayHoldSecret.MatchString(value) {
			quoted := strconv.Quote(value)
			message = strings.NewReplacer(value, "[hidden]", quoted[1:len(quoted)-1], "[hidden]").Replace(message)
		}
	}
	return message
}
