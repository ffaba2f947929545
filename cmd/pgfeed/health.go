package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

// healthTimeout outlasts the server's own wait for its database, so that its reason gets through.
const healthTimeout = 5 * time.Second

// healthCommand is for an image that has no shell and no curl.
type healthCommand struct {
	Listen string `default:"127.0.0.1:8080" help:"The server's --listen."`
	Config string `placeholder:"FILE" help:"The server's file, if that has the key listen."`
}

func (c *healthCommand) Run(ctx context.Context, command *kong.Context) error {
	hasFlag := slices.ContainsFunc(command.Path, func(given *kong.Path) bool { return given.Flag != nil && given.Flag.Name == "listen" })
	if c.Config != "" && !hasFlag {
		file, root, err := parseConfig(c.Config)
		if err != nil {
			return err
		}
		if c.Listen = cmp.Or(root.Pairs()["listen"].Text(), c.Listen); file.Err() != nil {
			return file.Err()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	// TLS goes first, since a TLS server would log every plain request.
	err := c.askReady(ctx, "https")
	if errors.Is(err, http.ErrSchemeMismatch) {
		err = c.askReady(ctx, "http")
	}
	if err != nil {
		return fmt.Errorf("the server at %s is not ready: %w", c.Listen, err)
	}
	fmt.Println("ok")
	return nil
}

func (c *healthCommand) askReady(ctx context.Context, scheme string) error {
	// A public table answers to localhost, whatever name it listens on.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://localhost/readyz", nil)
	if err != nil {
		return err
	}
	client := http.Client{Transport: &http.Transport{
		// The dialer reads an address with no host, such as :8080, as this machine.
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, c.Listen)
		},
		// The certificate is for the public name, and nothing secret is sent.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}
	response, err := client.Do(request)
	if err != nil {
		// The wrapper names a URL that lacks the port.
		return errors.Unwrap(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 512))
		return fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(reason)))
	}
	return nil
}
