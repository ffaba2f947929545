// Package secrets reads tokens and keys as people save them, and refuses text that
// others could know. Its errors never quote what they were given.
package secrets

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Parse returns the secrets in a text, one on each line. It skips empty lines and those
// that begin with #, and drops the white space and the quotes around a secret.
func Parse(text string) (secrets []string, err error) {
	if IsPEM(text) {
		return nil, ErrPEM
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimSpace(text)), "\n")
	for i, line := range lines {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		secret, isQuoted := unquote(line)
		switch {
		case i > 0 && continues(strings.TrimSpace(lines[i-1]), line):
			return nil, fmt.Errorf("line %d looks like the rest of line %d, as openssl and base64 wrap their output; "+
				"join the two, or put an empty line between them if they are two secrets", i+1, i)
		case !isQuoted && (len(lines) > 1 && strings.ContainsFunc(line, unicode.IsSpace) || trailingComment.MatchString(line)):
			return nil, fmt.Errorf("line %d has a space in it; begin a comment with # on a line of its own, or put the secret in quotes", i+1)
		case !isQuoted && len(lines) > 1 && decoration.MatchString(line):
			return nil, fmt.Errorf("line %d looks like a heading, a rule or a comment; begin it with #, or put the secret in quotes", i+1)
		}
		if err := checkTyped(secret); err != nil {
			return nil, err
		}
		secrets = append(secrets, secret)
	}
	if secrets == nil {
		return nil, errors.New("it is empty, or has only comments; put a secret that begins with # in quotes")
	}
	return secrets, nil
}

func unquote(line string) (text string, isQuoted bool) {
	if last := len(line) - 1; last > 0 && line[0] == line[last] && (line[0] == '"' || line[0] == '\'') {
		return strings.TrimSpace(line[1:last]), true
	}
	return line, false
}

var (
	trailingComment = regexp.MustCompile(`\s#`)
	decoration      = regexp.MustCompile(`^(?:[[:punct:]]+$|\[.*\]$|.*:$|//|/\*|;|--)`)
	hexText         = regexp.MustCompile(`^[[:xdigit:]]+$`)
	base64Text      = regexp.MustCompile(`^[A-Za-z0-9+/_-]*={0,2}$`)
	variable        = regexp.MustCompile(`^(?:\$[A-Z_][A-Z0-9_]*|\$\{\w+\}|\$\(.+\))$`)
	assignment      = regexp.MustCompile(`^(?i:export\s+)?(?i)[A-Z_]*(?:SECRET|TOKEN|KEY)\s*=\s*[^=]`)
)

// continues reports whether a line may be the rest of the one before it. Such a piece can be short enough to guess.
func continues(before, line string) bool {
	// These are the widths of xxd, openssl and base64.
	if !slices.Contains([]int{60, 64, 76}, len(before)) || len(line) > len(before) {
		return false
	}
	if hexText.MatchString(before) {
		return len(line) < len(before) && hexText.MatchString(line)
	}
	return base64Text.MatchString(before + line)
}

// checkTyped refuses what was meant to stand for a secret.
func checkTyped(secret string) error {
	switch info, err := os.Stat(secret); {
	case secret == "":
		return errors.New("it is empty")
	case err == nil && info.Mode().IsRegular():
		return errors.New("it is the name of a file; put @ before it to read that file")
	case variable.MatchString(secret):
		return errors.New("it is a variable or a command that has not been expanded")
	case assignment.MatchString(secret):
		return errors.New("it begins with a variable's name; give only what follows the =")
	}
	return nil
}

// IsPEM reports whether a text has a key, a certificate or other credentials in PEM.
func IsPEM(text string) bool { return strings.Contains(text, "-----BEGIN") }

// ErrPEM refuses such a text in place of a shared secret.
var ErrPEM = errors.New("it is a PEM key or certificate, and no shared secret; tokens that a private key has signed need --jwks-url")

// CheckSigningKey refuses a key for HS256 that is public, or short enough to be guessed from one token.
func CheckSigningKey(key string) error {
	// RFC 7518 asks for this many.
	const leastBytes = 32
	switch {
	case IsPEM(key):
		return ErrPEM
	case isPublicKey(key):
		return errors.New("it is a public key or a URL, with which anybody could sign; tokens that a private key has signed need --jwks-url")
	case len(key) < leastBytes:
		return fmt.Errorf("it has %d bytes, and needs at least %d; make one with `openssl rand -base64 32`", len(key), leastBytes)
	}
	return nil
}

var publicKeyText = regexp.MustCompile(`^(?:https?://|ssh-(?:rsa|ed25519) |ecdsa-sha2-)|"kty"\s*:`)

// isPublicKey also knows the body of a PEM file, which is how some identity providers show their keys.
func isPublicKey(text string) bool {
	der, _ := base64.StdEncoding.DecodeString(text)
	_, notKey := x509.ParsePKIXPublicKey(der)
	_, notCertificate := x509.ParseCertificate(der)
	return notKey == nil || notCertificate == nil || publicKeyText.MatchString(text)
}
