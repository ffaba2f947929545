package queues_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// socketPair is what Node.js gives a child in place of a pipe.
func socketPair() (out, in *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(ends[0]), "out"), os.NewFile(uintptr(ends[1]), "in"), nil
}

// piped runs pgfeed, and returns the far end of its standard output once something is there.
func piped(t *testing.T, newPipe func() (out, in *os.File, err error), args ...string) (*launch.Process, *os.File) {
	t.Helper()
	out, in, err := newPipe()
	must(t, err)
	t.Cleanup(func() { _ = out.Close() })
	command := harness.Pgfeed(t, args...)
	command.Stdout = in
	process := harness.Background(t, command)
	must(t, in.Close())
	// A read that waits in vain ends with the process.
	context.AfterFunc(pgtest.Context(t), func() { _ = process.Kill() })
	awaitUnread(t, out)
	return process, out
}

func awaitUnread(t *testing.T, out *os.File) {
	t.Helper()
	eventually(t, "it has printed", func() bool {
		unread, err := unix.IoctlGetUint32(int(out.Fd()), unix.TIOCINQ)
		return err == nil && unread > 0
	})
}

// head does what "head -1" does: it reads all that is there, and uses one line.
func head(t *testing.T, out *os.File) (line string) {
	t.Helper()
	line, err := bufio.NewReaderSize(out, 1<<20).ReadString('\n')
	must(t, err)
	must(t, out.Close())
	return line
}

func watchArgs(s *harness.Server) []string {
	return []string{"queue", "watch", s.Base() + "/_queue/work", "--queue-token", harness.QueueToken}
}

func TestQueueWatchGivesBackWhatWasNotRead(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work?ack_timeout=1h&max_attempts=1", "")
	j.Add(300)
	j.AwaitItems(300)
	wantUntouched := func(after string, process *launch.Process) {
		t.Helper()
		if err := process.Wait(pgtest.Context(t)); err != nil || process.Output() != "" {
			t.Errorf("after %s it ended with %v and %q", after, err, process.Output())
		}
		j.AwaitLeased(0)
		if left := j.DB.Count("SELECT count(*) FROM pgfeed.queue_items WHERE attempts = 0"); left != 300 {
			t.Fatalf("after %s, %d of 300 items are as they were", after, left)
		}
	}

	for kind, newPipe := range map[string]func() (out, in *os.File, err error){"pipe": os.Pipe, "socket": socketPair} {
		process, out := piped(t, newPipe, watchArgs(s)...)
		if line := head(t, out); !strings.HasPrefix(line, `{"id":1,"attempt":1,`) {
			t.Errorf("the first line is %q", line)
		}
		wantUntouched("head on a "+kind, process)

		process, out = piped(t, newPipe, append(watchArgs(s), "--batch", "1")...)
		must(t, out.Close())
		wantUntouched("closing an unread "+kind, process)
	}

	process, _ := piped(t, os.Pipe, watchArgs(s)...)
	must(t, process.Signal(syscall.SIGTERM))
	wantUntouched("SIGTERM", process)
}

func TestQueueWatchExtendsBehindASlowPipe(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	const lease = 1500 * time.Millisecond
	s.Manage(201, "PUT", "/work?ack_timeout="+lease.String(), "")
	// The first blocks the write, and the others the wait for the reader.
	j.DB.Do("INSERT INTO jobs VALUES (0, repeat('x', 100000))")
	j.Add(4)
	j.AwaitItems(5)
	process, out := piped(t, os.Pipe, watchArgs(s)...)
	lines := bufio.NewReader(out)

	for id := 1; id <= 5; id++ {
		if id == 1 || id == 5 {
			firstEnd := j.DB.Count("SELECT (extract(epoch FROM max(leased_until)) * 1000)::bigint FROM pgfeed.queue_items")
			j.AwaitCount("the lease has outlasted its timeout", 5,
				fmt.Sprintf("SELECT count(*) FROM pgfeed.queue_items WHERE leased_until > now() AND now() > to_timestamp(%d / 1000.0)", firstEnd))
		}
		line, err := lines.ReadString('\n')
		must(t, err)
		if !strings.HasPrefix(line, fmt.Sprintf(`{"id":%d,"attempt":1,`, id)) {
			t.Fatalf("line %d is %.50q", id, line)
		}
	}
	j.AwaitItems(0)
	if err := process.End(os.Interrupt); err != nil || process.Output() != "" {
		t.Errorf("it ended with %v and %q", err, process.Output())
	}
}

func TestTailSavesNoCursorForALineThatWasNotRead(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(20)
	args := []string{"tail", c.Serve().Base() + "?from=oldest", "--cursor-file", filepath.Join(t.TempDir(), "cursor")}
	process, out := piped(t, os.Pipe, args...)
	// The reader takes "subscribed" alone, and leaves while the first trace waits in the pipe.
	_, err := bufio.NewReader(iotest.OneByteReader(out)).ReadString('\n')
	must(t, err)
	awaitUnread(t, out)
	must(t, out.Close())
	must(t, process.Wait(pgtest.Context(t)))

	_, out = piped(t, os.Pipe, args...)
	for lines := bufio.NewScanner(out); !strings.Contains(lines.Text(), `"block_num":1000,`); {
		if !lines.Scan() || strings.Contains(lines.Text(), `"live":true`) {
			t.Fatal("the first trace was lost")
		}
	}
}
