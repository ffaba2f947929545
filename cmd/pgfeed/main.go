// Command pgfeed turns the commits of a Postgres database into filtered,
// ordered, resumable streams.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"
)

type commands struct {
	Version kong.VersionFlag `env:"-" help:"Print the version."`

	Demo    demoCommand    `cmd:"" help:"Start a throwaway Postgres, a simulated writer and the server."`
	Migrate migrateCommand `cmd:"" help:"Install a source's triggers, or remove them."`
	Apply   applyCommand   `cmd:"" help:"Make the databases match a file of feeds: migrate, track tables, and make or change queues."`
	Grant   grantCommand   `cmd:"" help:"Give a role the privileges that a server needs."`
	Serve   serveCommand   `cmd:"" help:"Serve a source's streams, or every feed in a file."`
	Doctor  doctorCommand  `cmd:"" help:"Check a database, and say how to mend what is wrong."`
	Health  healthCommand  `cmd:"" help:"Exit with 0 if the server on this machine is ready."`
	Track   trackCommand   `cmd:"" help:"Start to log the changes of tables, for the table source."`
	Untrack untrackCommand `cmd:"" help:"Stop logging tables."`
	Reset   resetCommand   `cmd:"" help:"Tell the clients of some tracked tables, or of all, to rebuild them."`
	Token   tokenCommand   `cmd:"" help:"Print a signed token that grants some filters."`
	Tail    tailCommand    `cmd:"" help:"Print a stream as JSON lines."`
	Queue   queueCommands  `cmd:"" help:"Manage and watch work queues."`
}

func newParser(cli *commands) *kong.Kong {
	return kong.Must(cli,
		kong.Name("pgfeed"),
		kong.Description(description),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.DefaultEnvars("PGFEED"),
		flagVariables(),
	)
}

func flagVariables() kong.Vars {
	return kong.Vars{"version": version(), "sources": sourceNames(), "demos": demoNames(), "wakeModes": "auto,notify,wal,poll"}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	parser := newParser(&commands{})
	arguments := os.Args[1:]
	if len(arguments) == 0 {
		arguments = []string{"--help"}
	}
	command, err := parse(parser, arguments)
	parser.FatalIfErrorf(err)
	command.BindTo(ctx, (*context.Context)(nil))
	parser.FatalIfErrorf(command.Run())
}

// stopSignals leaves out those that the parent has set to be ignored, as nohup
// does, since asking for a signal would undo that. Go takes over SIGTERM in any case.
func stopSignals() []os.Signal {
	return append(slices.DeleteFunc([]os.Signal{os.Interrupt, syscall.SIGHUP}, signal.Ignored), syscall.SIGTERM)
}

// ignoreInterrupt makes Ctrl-C or a closed pipe a clean exit, whatever it cut short.
func ignoreInterrupt(ctx context.Context, err error) error {
	if ctx.Err() != nil || errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}
