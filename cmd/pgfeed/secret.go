package main

import (
	"context"
	"fmt"
	"os"
	"strings"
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

// lines lets one file hold several tokens. An empty token stays, to be refused.
func lines(secrets []secret) (tokens []string) {
	for _, s := range secrets {
		if s == "" {
			tokens = append(tokens, "")
		}
		tokens = append(tokens, strings.FieldsFunc(string(s), func(char rune) bool { return char == '\n' || char == '\r' })...)
	}
	return tokens
}

// tokenFlag is a secret that remembers its file.
type tokenFlag struct {
	secret
	typed string
}

func (f *tokenFlag) UnmarshalText(text []byte) error {
	f.typed = string(text)
	return f.secret.UnmarshalText(text)
}

// reread returns nil unless the token is in a file that can be read twice, as a pipe cannot.
func (f *tokenFlag) reread() func(context.Context) (string, error) {
	path, inFile := strings.CutPrefix(f.typed, "@")
	if info, err := os.Stat(path); !inFile || err != nil || !info.Mode().IsRegular() {
		return nil
	}
	return func(context.Context) (string, error) {
		var token secret
		err := token.UnmarshalText([]byte(f.typed))
		return string(token), err
	}
}
