package pgtemp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// StartCached is [Start] for those who start many. It copies a new cluster from the user's
// cache, which takes a fraction of initdb's time. The copies share a password and a system identifier.
func StartCached(ctx context.Context, settings ...string) (*Server, error) {
	return create(ctx, settings, func(s *Server) (err error) {
		if s.binaries, err = findOrDownload(ctx, s.folder); err != nil {
			return err
		}
		cached, err := s.cacheFolder(ctx)
		if err != nil {
			return s.initialise(ctx)
		}
		password, err := os.ReadFile(filepath.Join(cached, "password"))
		if err == nil {
			s.password = string(password)
			return s.copyData(filepath.Join(cached, "data"))
		}
		if err := s.initialise(ctx); err != nil {
			return err
		}
		// The cache only saves time, and another process may have filled it meanwhile.
		_ = s.saveTo(cached)
		return nil
	})
}

// cacheFolder is named after the build of Postgres, and the arguments of initdb.
func (s *Server) cacheFolder(ctx context.Context) (string, error) {
	cache, noCache := os.UserCacheDir()
	version, noVersion := exec.CommandContext(ctx, s.Program("postgres"), "--version").Output()
	program, noProgram := os.Stat(s.Program("postgres"))
	if err := cmp.Or(noCache, noVersion, noProgram); err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Append(version, program.Size(), initdbArgs))
	return filepath.Join(cache, "pgfeed", fmt.Sprintf("cluster-%x", key[:8])), nil
}

func (s *Server) copyData(from string) error {
	if err := os.CopyFS(s.data(), os.DirFS(from)); err != nil {
		return err
	}
	if err := os.Chmod(s.data(), 0o700); err != nil {
		return err
	}
	return filepath.WalkDir(s.data(), func(path string, _ fs.DirEntry, err error) error { return cmp.Or(err, s.owner.give(path)) })
}

// saveTo makes the folder appear whole or not at all.
func (s *Server) saveTo(folder string) error {
	if err := os.MkdirAll(filepath.Dir(folder), 0o755); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(folder), "draft-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	err = cmp.Or(os.CopyFS(filepath.Join(draft, "data"), os.DirFS(s.data())), os.WriteFile(filepath.Join(draft, "password"), []byte(s.password), 0o600))
	if err != nil {
		return err
	}
	return os.Rename(draft, folder)
}
