package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"

	"github.com/pgfeed/pgfeed/internal/test/launch"
)

// serverKind is a program to measure, and the way to talk to it.
type serverKind struct {
	name     string
	protocol protocol
	// command may first install in the database what the program needs.
	command   func(ctx context.Context, db *database, address string) (*exec.Cmd, error)
	readyPath string
}

// The names of rows that targets refer to.
const (
	floorName      = "floor"
	pgfeedName     = "pgfeed"
	quietName      = "pgfeed quiet"
	socketIOName   = "pgfeed socket.io"
	centrifugoName = "Centrifugo"
)

// pgfeed runs with its defaults, but for the cap on subscribers.
func (b *bench) pgfeed(name string, p protocol, flags ...string) serverKind {
	command := func(ctx context.Context, db *database, address string) (*exec.Cmd, error) {
		return exec.CommandContext(ctx, b.pgfeedPath, append([]string{
			"serve", "--source", "memento", "--database-url", db.url, "--wake", "notify",
			"--listen", address, "--metrics-listen", "127.0.0.1:0", "--max-subscribers", "20000",
		}, flags...)...), nil
	}
	return serverKind{name: name, protocol: p, command: command, readyPath: "/readyz"}
}

func (b *bench) floor(flags ...string) serverKind {
	command := func(ctx context.Context, db *database, address string) (*exec.Cmd, error) {
		return exec.CommandContext(ctx, b.ownPath, append([]string{"floor", "--database-url", db.url, "--listen", address}, flags...)...), nil
	}
	return serverKind{name: floorName, protocol: floorProtocol, command: command, readyPath: "/readyz"}
}

// server is a running program.
type server struct {
	protocol protocol
	address  string
	pid      int
}

// asking returns the server of tables, for a subscriber with this query string.
func (s server) asking(query string) server {
	s.protocol = tableStream(query)
	return s
}

// measureTables is measureServer for the source table, with default settings and no tokens.
func (b *bench) measureTables(ctx context.Context, db *database, measure func(server) (figures, error)) (figures, error) {
	return b.measureServer(ctx, b.pgfeed(pgfeedName, tableProtocol, "--source", "table", "--public"), db, measure)
}

// measureServer starts a process for one measurement, so that its peak memory belongs to that alone.
func (b *bench) measureServer(ctx context.Context, kind serverKind, db *database, measure func(server) (figures, error)) (figures, error) {
	address, err := launch.FreeAddress()
	if err != nil {
		return nil, err
	}
	command, err := kind.command(ctx, db, address)
	if err != nil {
		return nil, err
	}
	command.Dir = b.folder
	process, err := launch.Start(command, b.folder)
	if err != nil {
		return nil, err
	}
	defer func() { _ = process.End(syscall.SIGTERM) }()
	if kind.protocol.isTLS {
		err = awaitTLS(ctx, "https://"+address+kind.readyPath)
	} else {
		err = process.AwaitHTTP(ctx, "http://"+address+kind.readyPath)
	}
	if err != nil {
		return nil, fmt.Errorf("the server did not start: %w", err)
	}

	result, err := measure(server{protocol: kind.protocol, address: address, pid: process.Pid})
	if err != nil {
		return nil, fmt.Errorf("%w\nthe server's last output:\n%s", err, lastLines(process.Output(), 10))
	}
	return result, nil
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
