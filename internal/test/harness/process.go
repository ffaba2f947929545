package harness

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var findBinary = sync.OnceValues(func() (string, error) { return launch.BuildOnce(context.Background(), RaceFlags()...) })

// noteSources makes Go's cache of test results depend on every file, since it cannot see what a child process reads.
var noteSources = sync.OnceValue(func() error {
	return filepath.WalkDir(pgtest.Root(), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		return err
	})
})

// RaceFlags gives a binary the race detector if the tests have it.
func RaceFlags() []string {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return []string{"-race"}
	}
	return nil
}

// Pgfeed returns a command of the built binary. The name of a preset may stand for a source.
func Pgfeed(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	binary, err := findBinary()
	must(t, err)
	command := exec.CommandContext(context.Background(), binary, expandPreset(t, args)...)
	command.Env = append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return command
}

// Background runs a command until the test ends.
func Background(t *testing.T, command *exec.Cmd) *launch.Process {
	t.Helper()
	must(t, noteSources())
	process, err := launch.Start(command, t.TempDir())
	must(t, err)
	t.Cleanup(func() { _ = process.End(syscall.SIGTERM) })
	return process
}

// run runs pgfeed to its end.
func run(t *testing.T, args ...string) (output string, err error) {
	t.Helper()
	process := Background(t, Pgfeed(t, args...))
	err = process.Wait(pgtest.Context(t))
	return process.Output(), err
}

func MustRun(t *testing.T, args ...string) string {
	t.Helper()
	output, err := run(t, args...)
	if err != nil {
		t.Fatalf("pgfeed %s: %v\n%s", args[0], err, output)
	}
	return output
}

func MustFail(t *testing.T, mentions string, args ...string) string {
	t.Helper()
	output, err := run(t, args...)
	if err == nil || !strings.Contains(output, mentions) {
		t.Errorf("pgfeed %v: got %v and %q, want a failure that mentions %q", args, err, output, mentions)
	}
	return output
}

func FreeAddress(t *testing.T) string {
	t.Helper()
	address, err := launch.FreeAddress()
	must(t, err)
	return address
}

func WantLines(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^` + pattern).MatchString(output) {
			t.Errorf("no line is like %s in:\n%s", pattern, output)
		}
	}
}

var presets = []indexersim.Style{indexersim.Ponder, indexersim.Shovel, indexersim.Subsquid, indexersim.Rindexer, indexersim.Envio}

// expandPreset lets a test give the name of a preset as a source.
func expandPreset(t *testing.T, args []string) []string {
	i := slices.Index(args, "--source") + 1
	if i == 0 || i == len(args) || !slices.Contains(presets, indexersim.Style(args[i])) {
		return args
	}
	return slices.Concat(args[:i], []string{"indexer", "--indexer", SaveIn(t, t.TempDir(), args[i]+".yaml", indexersim.Style(args[i]).File())}, args[i+1:])
}

// RunIn runs a command to its end, which must be a success.
func RunIn(t *testing.T, command *exec.Cmd, folder string) (output string) {
	t.Helper()
	command.Dir = folder
	process := Background(t, command)
	if err := process.Wait(pgtest.Context(t)); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, process.Output())
	}
	return process.Output()
}

func NeedProgram(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		pgtest.Missing(t, name)
	}
	return path
}

// InOwnGroup is background for a shell, which does not pass a signal on, so that its whole group must get it.
func InOwnGroup(t *testing.T, command *exec.Cmd) *launch.Process {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process := Background(t, command)
	t.Cleanup(func() { _ = syscall.Kill(-process.Pid, syscall.SIGTERM) })
	return process
}

// startShared runs a command until the package's tests have ended.
func startShared(command *exec.Cmd) (*launch.Process, error) {
	folder, err := os.MkdirTemp("", "pgfeed-test-")
	if err != nil {
		return nil, err
	}
	pgtest.AtExit(func() { _ = os.RemoveAll(folder) })
	process, err := launch.Start(command, folder)
	if err != nil {
		return nil, err
	}
	pgtest.AtExit(func() { _ = process.End(syscall.SIGTERM) })
	return process, noteSources()
}
