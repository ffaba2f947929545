// Command bench measures pgfeed beside a bare lower bound and Centrifugo, each
// in a process of its own, and checks that every delivery arrived.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
)

type commands struct {
	Measure measureCommand `cmd:"" default:"withargs" help:"Run workloads and print their figures. This is the default."`
	Floor   floorCommand   `cmd:"" help:"Serve as the floor, the least that any server must do."`
}

type measureCommand struct {
	Workloads []string `arg:"" optional:"" help:"Any of ${workloads}, or all. The default is ${standard}."`
	Runs      int      `default:"3" help:"How often each measurement is made. Tables show the median."`
	Only      []string `sep:"none" placeholder:"ROW" help:"Measures only the row with this name, as for a profile. Repeatable."`
	Scale     float64  `default:"1" help:"Shrinks every count and pause: 0.02 makes a smoke run."`
	Pgfeed    string   `type:"existingfile" placeholder:"FILE" help:"The binary to measure. The default is built from this checkout."`
	Earlier   string   `type:"existingfile" placeholder:"FILE" help:"An earlier release's binary, which the workload receipt measures beside it."`
}

// Autovacuum stays on, but no checkpoint should fall into a measurement.
var postgresSettings = []string{"shared_buffers=512MB", "max_wal_size=16GB", "checkpoint_timeout=1h"}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	command := kong.Parse(&commands{},
		kong.Name("bench"),
		kong.Description("Measures pgfeed beside a bare lower bound and, if it is on PATH, Centrifugo."),
		kong.Vars{"workloads": namesOf(workloads), "standard": namesOf(standardWorkloads)},
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	command.FatalIfErrorf(command.Run())
}

func (c *measureCommand) Run(ctx context.Context) (err error) {
	if c.Runs < 1 || !(c.Scale > 0 && c.Scale <= 1) {
		return errors.New("--runs must be at least 1, and --scale above 0 and at most 1")
	}
	chosen, err := chooseWorkloads(c.Workloads)
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "pgfeed-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	postgres, err := pgtemp.Start(ctx, postgresSettings...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Close()) }()

	b := &bench{postgres: postgres, folder: folder, runs: c.Runs, scale: c.Scale, only: c.Only, log: os.Stderr, pgfeedPath: c.Pgfeed, earlierPath: c.Earlier}
	if err := b.prepare(ctx); err != nil {
		return err
	}
	return b.run(ctx, os.Stdout, chosen)
}
