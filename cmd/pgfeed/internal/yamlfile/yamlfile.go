// Package yamlfile walks a YAML file that people have typed, and gathers its mistakes with their lines.
// No message shows a value, since any may be a secret.
package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// File gathers the mistakes that are found in its values.
type File struct {
	name     string
	mistakes []mistake
}

type mistake struct {
	line int
	text string
}

// Value is that of one key, or an entry of its list. The zero one stands for a key that is absent.
type Value struct {
	file *File
	node *yaml.Node
	key  string
	// Line is that of its key or entry.
	Line int
}

// Parse returns a file's only document.
func Parse(name, text string) (*File, Value, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, Value{}, fmt.Errorf("%s: %s%s", name, withoutQuoted(err), hint(text))
		}
		if root := document.Content[0]; root.ShortTag() != "!!null" {
			documents = append(documents, root)
		}
	}
	switch {
	case documents == nil:
		return nil, Value{}, fmt.Errorf("%s is empty", name)
	case len(documents) > 1:
		return nil, Value{}, fmt.Errorf("%s, line %d: a second document begins here; remove the --- above it", name, documents[1].Line)
	}
	file := &File{name: name}
	return file, Value{file, documents[0], "the file", documents[0].Line}, nil
}

var quoted = regexp.MustCompile("'[^' ]{2,}'|`.*`|: (?:map\\[|\\[\\]|yaml\\.Node).*")

func withoutQuoted(err error) string {
	text := strings.NewReplacer("yaml: unmarshal errors:\n  ", "", "yaml: ", "", "\n ", ";").Replace(err.Error())
	return quoted.ReplaceAllString(text, "…")
}

// The library says only what it has expected, and often names an earlier line.
var hints = []struct {
	cause  *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile(`(?m)^ *\t[\t ]*[^#\s]`), "is indented with a tab, and YAML takes only spaces"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{a0}`), "has a no-break space; type a plain one"},
	{regexp.MustCompile("(?m)^ *```"), "is the fence of a code block; remove it"},
	{regexp.MustCompile(`(?m)^[^#"'\n]*(?:: +|- +|[\[,] *)(?:[@%` + "`" + `]|\*(?:[^\w\n]|\w*\.|$))`), "has a value that begins with a sign such as @ or *; put it in double quotes"},
	{regexp.MustCompile(`(?m)^[^#\n]*(?:: +|- +)[\[{](?:[^#"'\n]|"[^"\n]*"|'[^'\n]*')*(?:\$\{|\?)`), "has ${…} or ? between braces or brackets; put that value in double quotes"},
	{regexp.MustCompile(`(?m)^[ -]*(?:when|where): +(?:'[^'\n]*'|"[^"\n]*") *[^\s#'"]`), "has a condition that begins with a quote; write >- after the colon, and the condition on the next line"},
	{regexp.MustCompile(`(?m)^[ -]*[\w-]+: +[^#"'\[{\s][^#\n]*: `), "has a second colon; put the value in double quotes"},
}

func hint(text string) string {
	for _, h := range hints {
		if found := h.cause.FindStringIndex(text); found != nil {
			return fmt.Sprintf(" (line %d %s)", 1+strings.Count(text[:found[1]], "\n"), h.remedy)
		}
	}
	return ""
}

// Err returns the first mistakes, in the order of their lines.
func (f *File) Err() error {
	const most = 10
	slices.SortFunc(f.mistakes, func(a, b mistake) int { return cmp.Or(a.line-b.line, strings.Compare(a.text, b.text)) })
	var errs []error
	for _, m := range slices.Compact(slices.Clone(f.mistakes)) {
		errs = append(errs, fmt.Errorf("%s, line %d: %s", f.name, m.line, m.text))
	}
	return errors.Join(errs[:min(most, len(errs))]...)
}

// Fail notes a mistake at the value's line.
func (v Value) Fail(format string, args ...any) {
	v.file.mistakes = append(v.file.mistakes, mistake{v.Line, fmt.Sprintf(format, args...)})
}

// IsGiven reports whether its key is there.
func (v Value) IsGiven() bool { return v.node != nil }

// HasKeys reports whether it is a mapping.
func (v Value) HasKeys() bool { return v.IsGiven() && v.node.Kind == yaml.MappingNode }

func (v Value) child(node *yaml.Node, key string, line int) Value {
	return Value{v.file, cmp.Or(node.Alias, node), key, line}
}

// Pairs returns all the values of a mapping. Its keys may be secrets too, so the values' mistakes have the mapping's name.
func (v Value) Pairs() map[string]Value {
	if !v.HasKeys() {
		v.Fail("%s must have keys, each as in \"name: value\"", v.key)
		return nil
	}
	// The library merges <<, and refuses a key that is repeated.
	var nodes map[string]yaml.Node
	if err := v.node.Decode(&nodes); err != nil {
		v.Fail("%s", withoutQuoted(err))
	}
	values := map[string]Value{}
	for key, node := range nodes {
		line := node.Line
		for pair := range slices.Chunk(v.node.Content, 2) {
			if pair[0].Value == key {
				line = pair[0].Line
			}
		}
		values[key] = v.child(&node, v.key, line)
	}
	return values
}

var word = regexp.MustCompile(`^[A-Za-z _.-]{1,40}$`)

// Keys is [Value.Pairs] for a mapping whose keys are known. It passes over those that begin with x-, which can hold anchors.
func (v Value) Keys(known ...string) map[string]Value {
	values := v.Pairs()
	for _, key := range slices.Collect(maps.Keys(values)) {
		value, name := values[key], key
		if slices.Contains(known, key) {
			values[key] = value.child(value.node, key, value.Line)
			continue
		}
		delete(values, key)
		if strings.HasPrefix(key, "x-") {
			continue
		}
		before, _, hasColon := strings.Cut(key, ":")
		switch {
		case hasColon && slices.Contains(known, before):
			value.Fail("%s needs a space after its colon", before)
			continue
		case v.node.Style == yaml.FlowStyle && value.node.ShortTag() == "!!null":
			value.Fail("between braces, a comma ends a value and a colon needs a space; put the value in double quotes")
			continue
		case !word.MatchString(key):
			name = "this"
		}
		value.Fail("%s is not a key here; the nearest is %s", name, nearest(key, known))
	}
	return values
}

// nearest prefers a key that differs only in how its words are joined, and then one of which the typed one is a part.
func nearest(typed string, known []string) string {
	plain := strings.NewReplacer("-", "", "_", "", " ", "")
	typed = plain.Replace(strings.ToLower(typed[:min(len(typed), 64)]))
	distance := func(key string) int {
		key = plain.Replace(key)
		edits := levenshtein.ComputeDistance(typed, key)
		if len(typed) > 2 && strings.Contains(key, typed) {
			return min(2*edits, 5)
		}
		return 2 * edits
	}
	return slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
}

// List returns a list's entries. Any other value is a list of one, and an absent one has none.
func (v Value) List() (entries []Value) {
	switch {
	case !v.IsGiven():
	case v.node.ShortTag() == "!!null":
		v.Fail("%s has no value; give it one, or [] for none, or leave it out", v.key)
	case v.node.Kind != yaml.SequenceNode:
		entries = []Value{v}
	default:
		for _, node := range v.node.Content {
			entries = append(entries, v.child(node, v.key, node.Line))
		}
	}
	return entries
}
