package harness

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// A snippet in the docs follows a comment such as <!-- against memento, prints: "trace" -->.
// One that follows <!-- file: NAME --> is part of an example that has a test of its own.
var (
	FencedBlock = regexp.MustCompile("(?s)(?:<!-- against (\\w+), prints: ([^\n]+) -->\n)?```(\\w*)\n(.*?)```")
	fileBlock   = regexp.MustCompile("(?s)<!-- file: (\\S+) -->\n```\\w*\n(.*?)```")
	clientShell = regexp.MustCompile(`curl |pgfeed (tail|queue) `)
)

type Snippet struct{ Name, Prints, Language, Code string }

// ManualPages returns the text of each page by its path from docs, and the README's under its bare name.
func ManualPages(t *testing.T) map[string]string {
	readme, err := os.ReadFile(filepath.Join(pgtest.Root(), "README.md"))
	must(t, err)
	pages := PagesIn(t, filepath.Join(pgtest.Root(), "docs"))
	pages["README.md"] = string(readme)
	return pages
}

func PagesIn(t *testing.T, folder string) map[string]string {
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

// ExampleFiles returns the files of a page's example by name.
func ExampleFiles(page string) map[string]string {
	files := map[string]string{}
	for _, match := range fileBlock.FindAllStringSubmatch(page, -1) {
		files[match[1]] = match[2]
	}
	return files
}

func SnippetsBySource(t *testing.T) map[string][]Snippet { return SnippetsIn(t, ManualPages(t)) }

func SnippetsIn(t *testing.T, pages map[string]string) map[string][]Snippet {
	found := map[string][]Snippet{}
	for page, text := range pages {
		for i, match := range FencedBlock.FindAllStringSubmatch(fileBlock.ReplaceAllString(text, ""), -1) {
			source, s := match[1], Snippet{Name: fmt.Sprint(page, " block ", i+1), Prints: match[2], Language: match[3], Code: match[4]}
			if source != "" {
				found[source] = append(found[source], s)
			} else if s.Language == "js" || s.Language == "go" || s.Language == "sh" && clientShell.MatchString(s.Code) {
				t.Errorf("%s is a client that no test runs:\n%s", s.Name, s.Code)
			}
		}
	}
	return found
}

func (s Snippet) Start(t *testing.T, address string, exports []string) Program {
	var command *exec.Cmd
	switch {
	case s.Language == "js" && !strings.HasPrefix(s.Code, "import "):
		for _, export := range exports {
			name, value, _ := strings.Cut(export, "=")
			s.Code = strings.ReplaceAll(s.Code, "<"+name+">", value)
		}
		return InBrowser(t, "http://"+address+"/healthz", s.Code)
	case s.Language == "js" && strings.Contains(s.Code, `from "pgfeed"`):
		command = nodeWithClient(t, "--input-type=module", "--eval", s.Code)
	case s.Language == "js":
		command = NodeCommand(t, "--input-type=module", "--eval", s.Code)
	case s.Language == "python":
		command = exec.CommandContext(context.Background(), NeedProgram(t, "python3"), "-c", s.Code)
	case s.Language == "go":
		command = exec.CommandContext(context.Background(), BuildInOwnModule(t, s.Code))
	default:
		NeedProgram(t, "curl")
		exports = append(exports, "PATH="+filepath.Dir(Pgfeed(t).Path)+":"+os.Getenv("PATH"))
		command = exec.CommandContext(context.Background(), "sh", "-ec", s.Code)
		command.Dir = t.TempDir()
	}
	command.Env = append(os.Environ(), exports...)
	return InOwnGroup(t, command)
}

// BuildInOwnModule compiles a program that can reach only what pgfeed exports.
func BuildInOwnModule(t *testing.T, program string) (binary string) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"main.go": program,
		"go.mod":  "module example.com/backend\n\ngo 1.26.0\n",
		"go.work": fmt.Sprintf("go 1.26.0\n\nuse (\n\t.\n\t%q\n)\n", pgtest.Root()),
	} {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	build := exec.CommandContext(t.Context(), "go", append(append([]string{"build", "-ldflags=-s"}, RaceFlags()...), "-o", "backend", ".")...)
	build.Dir = folder
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(folder, "backend")
}
