package main

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/params"
)

// filterFlags are for a command whose query string may be too long for a command line.
type filterFlags struct {
	List []string `placeholder:"NAME=FILE" sep:"none" env:"-" help:"Take a filter's values from a file, one on each line. A line that begins with # and a space is a comment."`
}

func (f filterFlags) request() (url.Values, error) {
	return readLists("--list", f.List, func(name, path string) ([]string, error) { return readList(name, strings.TrimPrefix(path, "@")) })
}

// readLists gathers the values of a flag that is repeated as NAME=TEXT.
func readLists(flag string, assignments []string, valuesOf func(name, text string) ([]string, error)) (url.Values, error) {
	lists := url.Values{}
	for _, assignment := range assignments {
		name, text, isAssignment := strings.Cut(assignment, "=")
		if name = strings.TrimSpace(name); !isAssignment || name == "" {
			return nil, fmt.Errorf("%s: %.64q must begin with a filter's name and =", flag, assignment)
		}
		values, err := valuesOf(name, text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		lists[name] = append(lists[name], values...)
	}
	return lists, nil
}

func valuesOrFile(name, text string) ([]string, error) {
	if path, inFile := strings.CutPrefix(text, "@"); inFile {
		return readList(name, path)
	}
	return []string{text}, nil
}

// splitList takes a flag that may be repeated, and may have commas outside quotes. It returns nil if that is not given.
func splitList(flag string, given []string) ([]string, error) {
	if given == nil {
		return nil, nil
	}
	return params.Values{flag: given}.List(flag)
}

// maxListBytes is the most that a queue's filter holds.
const maxListBytes = 16 << 20

var (
	commentLine = regexp.MustCompile(`^#+(?:\s|$)`)
	comment     = regexp.MustCompile(`(?:^|\s)#.*`)
)

// readList returns a file's values, spelled as in a request.
func readList(name, path string) (values []string, err error) {
	text, err := readDocument(path, maxListBytes)
	if err != nil {
		return nil, err
	}
	if name == params.NameCondition {
		return []string{text}, nil
	}
	// The values of where may be any text.
	isText := params.IsWhere(name)
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		switch line = strings.TrimSpace(line); {
		case line == "" || commentLine.MatchString(line):
			continue
		case line[0] == '"':
		case isText && comment.MatchString(line):
			return nil, fmt.Errorf("%s: %.64q, in line %d, may be a value or have a comment; "+
				"put such a value in double quotes, and a comment on a line of its own, after # and a space", path, line, i+1)
		case isText:
			line = client.Where(line)[0]
		default:
			line = comment.ReplaceAllString(line, "")
		}
		if line != "" {
			values = append(values, line)
		}
	}
	if values == nil {
		return nil, fmt.Errorf("%s: the list is empty", path)
	}
	return values, nil
}
