// Package launch builds pgfeed and runs it, or any other server, as a process
// of its own, for tests and benchmarks.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
	"github.com/pgfeed/pgfeed/internal/lib/wscut"
)

const mainPackage = "github.com/pgfeed/pgfeed/cmd/pgfeed"

// Build compiles pgfeed into a folder.
func Build(ctx context.Context, folder string, flags ...string) (binary string, err error) {
	binary = filepath.Join(folder, "pgfeed")
	args := append(append([]string{"build", "-o", binary}, flags...), mainPackage)
	if output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return binary, nil
}

// BuildOnce returns pgfeed from Go's build cache, where the packages of a test run share it.
func BuildOnce(ctx context.Context, flags ...string) (binary string, err error) {
	args := slices.Concat([]string{"run", "-exec", "echo"}, flags, []string{mainPackage})
	// The run that links it names a temporary file, and any later one names the copy in the cache.
	for range 2 {
		var problems strings.Builder
		run := exec.CommandContext(ctx, "go", args...)
		run.Stderr = &problems
		output, err := run.Output()
		if err != nil {
			return "", fmt.Errorf("go run: %w\n%s", err, &problems)
		}
		binary = strings.TrimSpace(string(output))
		if _, err := os.Stat(binary); err == nil {
			return binary, nil
		}
	}
	return "", fmt.Errorf("go run has not kept %s in its cache", binary)
}

// FreeAddress returns a loopback address that nothing listens on now.
func FreeAddress() (string, error) {
	port, err := pgtemp.FreePort()
	return "127.0.0.1:" + strconv.Itoa(port), err
}

// Process is a running program, whose output is kept in a file.
type Process struct {
	*os.Process
	output string
	exited chan struct{}
	err    error
}

// Start runs a command. Its output goes to a new file in folder, unless it has a place already.
func Start(command *exec.Cmd, folder string) (*Process, error) {
	output, err := os.CreateTemp(folder, "output-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	if command.Stdout == nil {
		command.Stdout = output
	}
	if command.Stderr == nil {
		command.Stderr = output
	}
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	pgtemp.DieWithParent(command.SysProcAttr, syscall.SIGTERM)
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &Process{Process: command.Process, output: output.Name(), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		p.err = command.Wait()
	}()
	return p, nil
}

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.output)
	return string(text)
}

// Wait returns how the process ended. If ctx ends first, it is killed.
func (p *Process) Wait(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = p.Kill() })()
	<-p.exited
	return p.err
}

// End sends a signal, and returns how the process ended.
func (p *Process) End(signal os.Signal) error {
	_ = p.Signal(signal) // It may have ended already.
	patience, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return p.Wait(patience)
}

// AwaitHTTP waits until a URL answers 200.
func (p *Process) AwaitHTTP(ctx context.Context, url string) error {
	_, err := backoff.Retry(ctx, func() (string, error) {
		select {
		case <-p.exited:
			return "", backoff.Permanent(fmt.Errorf("it exited: %w", cmp.Or(p.err, io.EOF)))
		default:
		}
		status, body, err := Get(ctx, url)
		if err == nil && status != http.StatusOK {
			err = errors.New(body)
		}
		return body, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(10*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	if err != nil {
		return fmt.Errorf("waiting for %s: %w\n%s", url, err, p.Output())
	}
	return nil
}

// HTTP keeps no connections, so that none is counted against a server.
var HTTP = &http.Client{Transport: wscut.Transport(&http.Transport{DisableKeepAlives: true})}

// Get fetches a URL.
func Get(ctx context.Context, url string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	return Do(request)
}

// Do makes a request, and reads its answer whole.
func Do(request *http.Request) (status int, body string, err error) {
	response, err := HTTP.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// Metric adds up the series of a metric that have all the labels, as in `tier="log"`.
func Metric(ctx context.Context, address, name string, labels ...string) (float64, error) {
	_, page, err := Get(ctx, "http://"+address+"/metrics")
	if err != nil {
		return 0, err
	}
	sum, found := 0.0, false
	for line := range strings.Lines(page) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		lacks := func(label string) bool { return !strings.Contains(series, label) }
		if family, _, _ := strings.Cut(series, "{"); family == name {
			found = true
			if number, err := strconv.ParseFloat(value, 64); err == nil && !slices.ContainsFunc(labels, lacks) {
				sum += number
			}
		}
	}
	if !found {
		return 0, fmt.Errorf("there is no metric %s", name)
	}
	return sum, nil
}
