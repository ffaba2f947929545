package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// A snippet in the docs follows a comment such as <!-- against memento, prints: "trace" -->.
// One that follows <!-- file: NAME --> is part of an example that has a test of its own.
var (
	fencedBlock = regexp.MustCompile("(?s)(?:<!-- against (\\w+), prints: ([^\n]+) -->\n)?```(\\w*)\n(.*?)```")
	fileBlock   = regexp.MustCompile("(?s)<!-- file: (\\S+) -->\n```\\w*\n(.*?)```")
	clientShell = regexp.MustCompile(`curl |pgfeed (tail|queue) `)
)

type snippet struct{ name, prints, language, code string }

// manualPages returns the text of each page by its path from docs, and the README's under its bare name.
func manualPages(t *testing.T) map[string]string {
	readme, err := os.ReadFile(filepath.Join(pgtest.Root(), "README.md"))
	must(t, err)
	pages := pagesIn(t, filepath.Join(pgtest.Root(), "docs"))
	pages["README.md"] = string(readme)
	return pages
}

func pagesIn(t *testing.T, folder string) map[string]string {
	pages, docs := map[string]string{}, os.DirFS(folder)
	must(t, fs.WalkDir(docs, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".md") {
			return err
		}
		text, err := fs.ReadFile(docs, path)
		pages[path] = string(text)
		return err
	}))
	return pages
}

// exampleFiles returns the files of a page's example by name.
func exampleFiles(page string) map[string]string {
	files := map[string]string{}
	for _, match := range fileBlock.FindAllStringSubmatch(page, -1) {
		files[match[1]] = match[2]
	}
	return files
}

func snippetsBySource(t *testing.T) map[string][]snippet { return snippetsIn(t, manualPages(t)) }

func snippetsIn(t *testing.T, pages map[string]string) map[string][]snippet {
	found := map[string][]snippet{}
	for page, text := range pages {
		for i, match := range fencedBlock.FindAllStringSubmatch(fileBlock.ReplaceAllString(text, ""), -1) {
			source, s := match[1], snippet{name: fmt.Sprint(page, " block ", i+1), prints: match[2], language: match[3], code: match[4]}
			if source != "" {
				found[source] = append(found[source], s)
			} else if s.language == "js" || s.language == "go" || s.language == "sh" && clientShell.MatchString(s.code) {
				t.Errorf("%s is a client that no test runs:\n%s", s.name, s.code)
			}
		}
	}
	return found
}

// The snippets run against the demo, as a reader would run them.
func TestEveryClientInTheDocsRuns(t *testing.T) {
	t.Parallel()
	pgtest.Shared(t)
	for source, snippets := range withReleasedSnippets(t, snippetsBySource(t)) {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			address := freeAddress(t)
			demo := background(t, pgfeed(t, "demo", "--source", source, "--listen", address, "--metrics-listen", "127.0.0.1:0"))
			must(t, demo.AwaitHTTP(t.Context(), "http://"+address+"/readyz"))
			// A reader has a database of their own, and exports what the demo prints.
			exports := []string{"DATABASE_URL=" + pgtest.New(t).URL}
			for _, match := range regexp.MustCompile(`export (\w+)='?([^\s']+)`).FindAllStringSubmatch(demo.Output(), -1) {
				exports = append(exports, match[1]+"="+match[2])
			}
			for _, s := range snippets {
				t.Run(s.name, func(t *testing.T) {
					s.code = strings.ReplaceAll(s.code, "127.0.0.1:8080", address)
					process := s.start(t, address, exports)
					defer func() {
						if t.Failed() {
							t.Logf("%s\nprinted:\n%.2000s", s.code, process.Output())
						}
					}()
					eventually(t, "it prints "+s.prints, func() bool { return strings.Contains(process.Output(), s.prints) })
				})
			}
		})
	}
}

func (s snippet) start(t *testing.T, address string, exports []string) *launch.Process {
	var command *exec.Cmd
	switch {
	case s.language == "js" && !strings.HasPrefix(s.code, "import "):
		for _, export := range exports {
			name, value, _ := strings.Cut(export, "=")
			s.code = strings.ReplaceAll(s.code, "<"+name+">", value)
		}
		return inBrowser(t, "http://"+address+"/healthz", s.code)
	case s.language == "js" && strings.Contains(s.code, `from "pgfeed"`):
		command = nodeWithClient(t, "--input-type=module", "--eval", s.code)
	case s.language == "js":
		command = node(t, "--input-type=module", "--eval", s.code)
	case s.language == "go":
		command = exec.CommandContext(context.Background(), buildInOwnModule(t, s.code))
	default:
		needProgram(t, "curl")
		exports = append(exports, "PATH="+filepath.Dir(pgfeed(t).Path)+":"+os.Getenv("PATH"))
		command = exec.CommandContext(context.Background(), "sh", "-ec", s.code)
		command.Dir = t.TempDir()
	}
	command.Env = append(os.Environ(), exports...)
	return inOwnGroup(t, command)
}

// inOwnGroup is background for a shell, which does not pass a signal on, so that its whole group must get it.
func inOwnGroup(t *testing.T, command *exec.Cmd) *launch.Process {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process := background(t, command)
	t.Cleanup(func() { _ = syscall.Kill(-process.Pid, syscall.SIGTERM) })
	return process
}

// buildInOwnModule compiles a program that can reach only what pgfeed exports.
func buildInOwnModule(t *testing.T, program string) (binary string) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"main.go": program,
		"go.mod":  "module example.com/backend\n\ngo 1.26.0\n",
		"go.work": fmt.Sprintf("go 1.26.0\n\nuse (\n\t.\n\t%q\n)\n", pgtest.Root()),
	} {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	build := exec.CommandContext(t.Context(), "go", append(append([]string{"build"}, raceFlags()...), "-o", "backend", ".")...)
	build.Dir = folder
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(folder, "backend")
}
