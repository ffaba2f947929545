package yamlfile

import (
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	reference    = regexp.MustCompile(`\$?\$\{[^}]*\}?`)
	variableName = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)\}$`)
	// Taken as it is, this would make a token that anybody can guess.
	otherSyntax = regexp.MustCompile(`^(?:\$[A-Z_][A-Z0-9_]*|\$\(\w+\)|%\w+%)$`)
)

// Text returns a value as it was typed, whatever type YAML would give it, with each ${VARIABLE} replaced.
// It is empty for a key that is absent, and after a mistake.
func (v Value) Text() string {
	switch {
	case !v.IsGiven():
	case v.node.Kind != yaml.ScalarNode:
		v.Fail("%s takes one value, and no list or keys; a value with special signs needs double quotes", v.key)
	case !strings.HasPrefix(v.node.ShortTag(), "!!"):
		v.Fail("%s begins with !; put it in double quotes", v.key)
	case v.node.ShortTag() == "!!null" || strings.TrimSpace(v.node.Value) == "":
		v.Fail("%s has no value; give it one, or leave it out", v.key)
	case strings.ContainsAny(string([]rune(v.node.Value)[:1]), "“”„‘’"):
		v.Fail("%s begins with a curly quote; use straight ones", v.key)
	case otherSyntax.MatchString(v.node.Value):
		v.Fail("%s looks like a variable; write one as ${NAME}", v.key)
	default:
		return v.expand(strings.TrimSpace(v.node.Value))
	}
	return ""
}

// HasVariable reports whether [Value.Text] would need the environment.
func (v Value) HasVariable() bool { return v.IsGiven() && reference.MatchString(v.node.Value) }

// expand works on a parsed value, so what a variable holds is never read as YAML.
func (v Value) expand(text string) string {
	earlier := len(v.file.mistakes)
	text = reference.ReplaceAllStringFunc(text, func(found string) string {
		if strings.HasPrefix(found, "$$") {
			return found[1:]
		}
		name := variableName.FindStringSubmatch(found)
		if name == nil {
			v.Fail("%s has a ${ that is not ${NAME}; there are no defaults, and $${ stands for those two signs", v.key)
			return ""
		}
		value := strings.TrimSpace(os.Getenv(name[1]))
		if value == "" {
			v.Fail("%s needs the variable %s, which is not set or is empty", v.key, name[1])
		}
		return value
	})
	if len(v.file.mistakes) > earlier {
		return ""
	}
	return text
}
