// Package pgtemp runs a throwaway Postgres for the demo, tests and benchmarks.
package pgtemp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Server is a cluster in a temporary folder, on a loopback port of its own.
type Server struct {
	Port     int
	binaries string
	folder   string
	password string
	settings []string
	owner    owner

	process *os.Process
	exited  chan struct{}
}

// The data is thrown away, and it outlives a crash of Postgres all the same.
var defaultSettings = []string{
	"listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "full_page_writes=off",
	"max_connections=300", "wal_level=logical", "max_wal_senders=32", "max_replication_slots=32", "max_slot_wal_keep_size=8GB",
}

// Start makes and starts a cluster. Settings are as in "work_mem=8MB".
func Start(ctx context.Context, settings ...string) (*Server, error) {
	return create(ctx, settings, func(s *Server) (err error) {
		if s.binaries, err = findOrDownload(ctx, s.folder); err != nil {
			return err
		}
		return s.initialise(ctx)
	})
}

var initdbArgs = []string{"--username", "postgres", "--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync"}

func (s *Server) initialise(ctx context.Context) error {
	s.password = rand.Text()
	passwordFile := filepath.Join(s.folder, "password")
	if err := os.WriteFile(passwordFile, []byte(s.password), 0o600); err != nil {
		return err
	}
	if err := s.owner.give(passwordFile); err != nil {
		return err
	}
	return s.run(ctx, "initdb", append([]string{"--pgdata", s.data(), "--pwfile", passwordFile}, initdbArgs...)...)
}

func create(ctx context.Context, settings []string, fill func(*Server) error) (_ *Server, err error) {
	s := &Server{settings: settings}
	if s.owner, err = findOwner(); err != nil {
		return nil, err
	}
	if s.Port, err = FreePort(); err != nil {
		return nil, err
	}
	if s.folder, err = os.MkdirTemp("", "pgfeed-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	if err := s.owner.give(s.folder); err != nil {
		return nil, err
	}
	if err := fill(s); err != nil {
		return nil, err
	}
	return s, s.Resume(ctx)
}

// URL connects to a database as the superuser.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/%s?sslmode=disable", s.password, s.Port, database)
}

// Program returns the path of one of Postgres's programs.
func (s *Server) Program(name string) string { return filepath.Join(s.binaries, name) }

func (s *Server) data() string { return filepath.Join(s.folder, "data") }

func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, s.Program(program), args...)
	command.Dir, command.SysProcAttr = s.folder, s.owner.attributes()
	return command
}

func (s *Server) run(ctx context.Context, program string, args ...string) error {
	command := s.command(ctx, program, args...)
	// Given the chance, these programs stop their children and clean up.
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = 10 * time.Second
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

// Resume starts a stopped server again, and waits until it answers.
func (s *Server) Resume(ctx context.Context) error {
	log, err := os.Create(filepath.Join(s.folder, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	args := []string{"-D", s.data(), "-p", strconv.Itoa(s.Port)}
	for _, setting := range slices.Concat(defaultSettings, s.settings) {
		args = append(args, "-c", setting)
	}
	command := s.command(context.WithoutCancel(ctx), "postgres", args...)
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = command.Process, exited
	go func() {
		defer close(exited)
		_ = command.Wait()
	}()

	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		select {
		case <-exited:
			return struct{}{}, backoff.Permanent(fmt.Errorf("postgres exited:\n%s", s.Log()))
		default:
		}
		conn, err := pgconn.Connect(ctx, s.URL("postgres"))
		if err == nil {
			err = conn.Close(ctx)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	return err
}

// Log returns what the server has logged since it was last started.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.folder, "log"))
	return string(text)
}

// Stop shuts the server down in good order.
func (s *Server) Stop() { s.signal(syscall.SIGINT) }

// Crash ends the server without a checkpoint, so that it must recover.
func (s *Server) Crash() { s.signal(syscall.SIGQUIT) }

func (s *Server) signal(signal os.Signal) {
	if s.process == nil {
		return
	}
	if s.process.Signal(signal) != nil {
		_ = s.process.Kill()
	}
	<-s.exited
	s.process = nil
}

// Close ends the server and removes its files.
func (s *Server) Close() error {
	s.Crash()
	return os.RemoveAll(s.folder)
}
