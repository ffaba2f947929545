package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

var errForeignBody = errors.New("the server's answer is not pgfeed's; check the URL")

// call makes one request, which has succeeded only if it gets the status that pgfeed gives.
func call(ctx context.Context, method string, to target, options Options, success int, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := to.renewToken(ctx, options); err != nil {
		return err
	}
	var body []byte
	if method != http.MethodGet && (method != http.MethodDelete || len(to.request) > 0) {
		fields := object{}
		for name, values := range to.request {
			fields[name] = values
		}
		for name, lists := range to.lists {
			if len(lists) > 0 {
				fields[name] = lists
			}
		}
		body, _ = json.Marshal(fields) // Strings always marshal.
		to.header.Set("Content-Type", "application/json")
	}
	address := to.url
	if rest, isSocket := strings.CutPrefix(address, "ws"); isSocket {
		address = "http" + rest
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = to.header
	response, err := httpClient(options).Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != success {
		return refusal(response, "check the URL")
	}
	if answer == nil {
		return nil
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxMessageBytes)).Decode(answer); err != nil {
		return fmt.Errorf("the server's answer is cut short, or is not pgfeed's: %w", err)
	}
	return nil
}

// httpClient returns the caller's client, made to stop at a redirect that is not
// safe. net/http would turn a DELETE into a GET, and send the token to any port
// or subdomain of the host, even without TLS.
func httpClient(options Options) *http.Client {
	const maxRedirects = 10
	client := *cmp.Or(options.HTTPClient, http.DefaultClient)
	callersCheck := client.CheckRedirect
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		first, previous := via[0], via[len(via)-1]
		exposesToken := first.Header.Get("Authorization") != "" && !isSameServer(previous.URL, next.URL)
		if next.Method != first.Method || exposesToken || len(via) >= maxRedirects {
			return http.ErrUseLastResponse
		}
		if callersCheck != nil {
			return callersCheck(next, via)
		}
		return nil
	}
	return &client
}

// isSameServer allows only one change of scheme or port, which is from plain HTTP to TLS.
func isSameServer(from, to *url.URL) bool {
	if !strings.EqualFold(from.Hostname(), to.Hostname()) {
		return false
	}
	if from.Scheme != to.Scheme {
		return to.Scheme == "https"
	}
	usual := map[string]string{"http": "80", "https": "443"}[to.Scheme]
	return cmp.Or(from.Port(), usual) == cmp.Or(to.Port(), usual)
}
