package commands_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	// As under nohup, in the background of a script.
	detached := func(args ...string) *launch.Process {
		command := harness.Pgfeed(t, args...)
		command.Path, command.Args = harness.NeedProgram(t, "sh"), append([]string{"sh", "-c", `trap '' HUP INT; exec "$@"`, "sh"}, command.Args...)
		return harness.Background(t, command)
	}
	s := &harness.Server{T: t, Address: harness.FreeAddress(t)}
	s.Process = detached("serve", "--source", "table", "--public", "--name", "wax", "--queue-token", harness.QueueToken,
		"--database-url", j.DB.URL, "--listen", s.Address, "--metrics-listen", "127.0.0.1:0")
	must(t, s.AwaitHTTP(t.Context(), "http://"+s.Address+"/readyz"))
	s.Manage(201, "PUT", "/work", "")
	tail := detached("tail", s.Base()+"?from=oldest")
	watch := detached("queue", "watch", s.Base()+"/_queue/work", "--queue-token", harness.QueueToken)
	printsNextJob := func(processes ...*launch.Process) {
		j.Add(1)
		for _, process := range processes {
			eventually(t, "the job is printed", func() bool { return strings.Contains(process.Output(), fmt.Sprintf(`"key":{"id":"%d"}`, j.Last)) })
		}
	}

	all := []*launch.Process{tail, watch, s.Process}
	printsNextJob(tail, watch)
	for _, signal := range []os.Signal{syscall.SIGHUP, os.Interrupt} {
		for _, process := range all {
			must(t, process.Signal(signal))
		}
		printsNextJob(tail, watch)
	}
	for _, process := range all {
		must(t, process.End(syscall.SIGTERM))
	}
}
