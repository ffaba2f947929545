package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/pgfeed/pgfeed/internal/params"
)

// target is where to connect, and what to ask for there.
type target struct {
	url     string
	header  http.Header
	request url.Values
	// lists are the objects that a body has beside the request.
	lists map[string]url.Values
}

// parseStreamTarget takes a stream's URL with or without its last segment.
func parseStreamTarget(typed string, options Options) (target, error) {
	return parseTarget(typed, options, func(typed string) string { return strings.TrimSuffix(typed, "/stream") + "/stream" })
}

// parseQueueTarget also returns the name of the queue, if the URL has one.
func parseQueueTarget(typed string, options Options) (to target, name string, err error) {
	to, err = parseTarget(typed, options, func(typed string) string {
		base, below, _ := strings.Cut(typed, "/_queue")
		name = strings.TrimPrefix(below, "/")
		return base + "/_queue" + below
	})
	return to, name, err
}

func parseNamedQueue(typed string, options Options) (to target, name string, err error) {
	to, name, err = parseQueueTarget(typed, options)
	if err == nil && name == "" {
		err = errors.New("the URL must name a queue, as in http://host:8080/wax/_queue/deposits")
	}
	return to, name, err
}

// parseOneQueue is for a call about all of one queue, where a filter would be a misunderstanding.
func parseOneQueue(typed string, options Options) (target, error) {
	to, name, err := parseQueueTarget(typed, options)
	if err == nil && (name == "" || len(to.request) > 0) {
		err = errors.New("the URL must name a queue and have no filter, as in http://host:8080/wax/_queue/deposits")
	}
	return to, err
}

// parseTarget takes a URL as people have it, with any web scheme or none.
func parseTarget(typed string, options Options, completePath func(string) string) (target, error) {
	typed = strings.TrimSpace(typed)
	if !strings.Contains(typed, "://") {
		typed = "ws://" + typed
	}
	address, err := url.Parse(typed)
	if err != nil {
		// The outer error quotes the URL, and with it any token.
		return target{}, fmt.Errorf("the URL is not valid: %w", errors.Unwrap(err))
	}
	if !slices.Contains([]string{"ws", "wss", "http", "https"}, address.Scheme) || address.Host == "" {
		return target{}, errors.New("the URL must look like ws://host:8080/wax/stream; http, https and wss do as well")
	}
	request, err := url.ParseQuery(address.RawQuery)
	if err != nil {
		return target{}, fmt.Errorf("the URL's query string is not valid: %w", err)
	}
	maps.Copy(request, options.Request)

	t := target{header: http.Header{}, request: request}
	if token := cmp.Or(options.Token, request.Get("access_token")); token != "" {
		if err := t.setToken(token); err != nil {
			return target{}, err
		}
	}
	request.Del("access_token")
	address.Path, address.RawQuery, address.Fragment = path.Clean(completePath(path.Clean("/"+address.Path))), "", ""
	t.url = address.String()
	return t, nil
}

func (t target) setToken(token string) error {
	token = strings.TrimSpace(token)
	// net/http would refuse the header, in a way that looks like a failure to connect.
	if strings.ContainsFunc(token, unicode.IsControl) {
		return lastingError{errors.New("a token must be one line of text")}
	}
	t.header.Set("Authorization", "Bearer "+token)
	return nil
}

func (t target) renewToken(ctx context.Context, options Options) error {
	if options.TokenFunc == nil {
		return nil
	}
	token, err := options.TokenFunc(ctx)
	if err != nil {
		return fmt.Errorf("get a token: %w", err)
	}
	return t.setToken(token)
}

// Where returns a list for [Options.Request] that has the given values of a
// filter such as "where.memo", whatever commas, quotes and spaces are in them.
func Where(values ...string) []string {
	const name = "where.NAME"
	// The list is never nil, which would be sent as no filter at all.
	return params.Lists{name: values}.Values()[name]
}
