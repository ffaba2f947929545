package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

// bench is what all workloads share.
type bench struct {
	postgres *pgtemp.Server
	// folder takes the binary, configurations and the servers' output.
	folder string
	runs   int
	scale  float64
	// only, unless it is nil, names the rows to measure.
	only []string
	// log gets the figures of each single run.
	log io.Writer

	// The programs. centrifugoPath and earlierPath are empty if there is none.
	pgfeedPath, earlierPath, ownPath, centrifugoPath string
}

// prepare builds pgfeed, unless one is given, and finds the other programs.
func (b *bench) prepare(ctx context.Context) (err error) {
	if _, err := usageOf(os.Getpid()); err != nil {
		return err
	}
	if b.ownPath, err = os.Executable(); err != nil {
		return err
	}
	if path, err := exec.LookPath("centrifugo"); err == nil {
		b.centrifugoPath = path
	}
	if b.pgfeedPath == "" {
		b.pgfeedPath, err = launch.Build(ctx, b.folder)
	}
	return err
}

// command runs one of pgfeed's commands. The binary installs its own SQL, since it may be of another release.
func (b *bench) command(ctx context.Context, db *database, args ...string) error {
	_, err := runProgram(ctx, b.pgfeedPath, append(args, "--database-url", db.url)...)
	return err
}

func runProgram(ctx context.Context, path string, args ...string) ([]byte, error) {
	output, err := exec.CommandContext(ctx, path, args...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", filepath.Base(path), err, output)
	}
	return output, nil
}

// eventually repeats a check until it passes, or patience ends.
func eventually(ctx context.Context, check func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, check() },
		backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(patience))
	return err
}

// run prints a report for each workload. One that fails does not stop the
// rest, and a missed target is a finding, not a failure.
func (b *bench) run(ctx context.Context, out io.Writer, chosen []workload) error {
	setting, err := b.describeSetting(ctx)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(out, setting); err != nil {
		return err
	}

	var failed []workload
	for _, w := range chosen {
		result, err := w.run(ctx, b)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		text := result.String()
		if err != nil {
			failed, text = append(failed, w), fmt.Sprintf("FAILED: %v\n", err)
		}
		if _, err := fmt.Fprintf(out, "\n== %s ==\n%s", w.name, text); err != nil {
			return err
		}
	}
	if failed != nil {
		return fmt.Errorf("failed: %s", namesOf(failed))
	}
	return nil
}

// count scales a size. Two is the least that still has an order, or two parties.
func (b *bench) count(full int) int { return max(2, int(math.Round(float64(full)*b.scale))) }

// pause scales the time between commits.
func (b *bench) pause(full time.Duration) time.Duration {
	const shortest = 20 * time.Millisecond
	return max(shortest, time.Duration(float64(full)*b.scale))
}
