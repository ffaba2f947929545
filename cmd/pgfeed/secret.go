package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/lib/secrets"
)

// secret is a flag that may be given as @FILE, which keeps it out of the process list.
type secret string

func (s *secret) UnmarshalText(text []byte) error {
	path, inFile := strings.CutPrefix(string(text), "@")
	*s = secret(text)
	if !inFile {
		return nil
	}
	content, err := readFile(path, shortFileBytes)
	*s = secret(content)
	if err == nil && content == "" {
		return fmt.Errorf("%s is empty", path)
	}
	return err
}

// readKeys returns the tokens or keys that a repeated flag was given. A file may hold several.
// The parser is not left to refuse them, since it would quote them.
func readKeys(flag string, given []secret) (keys []string, err error) {
	for _, text := range given {
		parsed, err := secrets.Parse(string(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		keys = append(keys, parsed...)
	}
	return keys, nil
}

// tokenFlag is a client's token, which remembers its file.
type tokenFlag struct {
	secret
	typed string
}

func (f *tokenFlag) UnmarshalText(text []byte) error {
	f.typed = string(text)
	return f.secret.UnmarshalText(text)
}

// token is the first, so that a server's file of several serves its clients too.
func (f *tokenFlag) token() (string, error) {
	if f.secret == "" {
		return "", nil
	}
	tokens, err := readKeys("the token", []secret{f.secret})
	if err != nil {
		return "", err
	}
	return tokens[0], nil
}

// options read the token again for each connection, if it is in a file that can be read twice, as a pipe cannot.
func (f *tokenFlag) options() (options client.Options, err error) {
	options.Token, err = f.token()
	path, inFile := strings.CutPrefix(f.typed, "@")
	if info, err := os.Stat(path); inFile && err == nil && info.Mode().IsRegular() {
		options.TokenFunc = func(context.Context) (string, error) {
			var renewed tokenFlag
			if err := renewed.UnmarshalText([]byte(f.typed)); err != nil {
				return "", err
			}
			return renewed.token()
		}
	}
	return options, err
}
