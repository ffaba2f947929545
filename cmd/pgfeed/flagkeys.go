package main

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/yamlfile"
	"github.com/pgfeed/pgfeed/internal/lib/secrets"
)

// flagKeys lets a file's keys fill a struct of flags, with the flags' own parsers. It has the flags by their names.
type flagKeys map[string]*kong.Flag

func keysOf(target any) flagKeys {
	keys := flagKeys{}
	for _, flag := range kong.Must(target, kong.NoDefaultHelp(), kong.DefaultEnvars("PGFEED"), flagVariables()).Model.Flags {
		keys[flag.Name] = flag
	}
	return keys
}

func (k flagKeys) names(more ...string) []string {
	return slices.Concat(more, slices.Sorted(maps.Keys(k)))
}

// fill replaces the flags that have a key.
func (r *configReader) fill(flags flagKeys, values map[string]yamlfile.Value) {
	for name, value := range values {
		flag := flags[name]
		if flag == nil || !value.IsGiven() {
			continue
		}
		entries := []yamlfile.Value{value}
		if flag.IsSlice() {
			entries = value.List()
		}
		if r.passesOver(flag) && (isSecret(flag) || slices.ContainsFunc(entries, yamlfile.Value.HasVariable)) {
			continue
		}
		flag.Target.SetZero()
		for _, entry := range entries {
			for _, text := range textsOf(flag, entry) {
				r.set(flag, entry, text)
			}
		}
	}
}

// textsOf lets a header be written as YAML's own NAME: VALUE.
func textsOf(flag *kong.Flag, entry yamlfile.Value) (texts []string) {
	if !flag.Tag.Has("pairs") || !entry.HasKeys() {
		return []string{entry.Text()}
	}
	for name, value := range entry.Pairs() {
		texts = append(texts, name+": "+value.Text())
	}
	return texts
}

func (r *configReader) set(flag *kong.Flag, at yamlfile.Value, text string) {
	if text == "" {
		return
	}
	if path, inFile := strings.CutPrefix(text, "@"); flag.PlaceHolder == "FILE" && !secrets.IsPEM(text) {
		text = r.locate(path)
	} else if inFile && isSecret(flag) {
		text = "@" + r.locate(path)
	}
	err := flag.Parse(kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: text}), flag.Target)
	switch {
	case err != nil && at.HasVariable() && !isSecret(flag):
		at.Fail("%s cannot take what its variable holds", flag.Name)
	case err != nil:
		at.Fail("%s", hideSecrets(strings.TrimPrefix(err.Error(), "--"), []string{text}))
	case flag.Enum != "" && !flag.EnumMap()[text]:
		flag.Target.SetZero()
		at.Fail("%s must be one of %s", flag.Name, strings.Join(slices.DeleteFunc(flag.EnumSlice(), func(choice string) bool { return choice == "" }), ", "))
	}
}

func (r *configReader) locate(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.folder, path)
}

func isSecret(flag *kong.Flag) bool {
	kind := flag.Target.Type()
	return kind == reflect.TypeFor[secret]() || kind == reflect.TypeFor[[]secret]()
}

// checkPairs refuses a flag without the one that it needs, such as a certificate without its key.
func (k flagKeys) checkPairs(at yamlfile.Value) {
	for _, given := range k {
		for _, other := range k {
			if given.And != nil && slices.Equal(given.And, other.And) && !given.Target.IsZero() && other.Target.IsZero() {
				at.Fail("%s needs %s too", given.Name, other.Name)
			}
		}
	}
}
