package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// commandFacts lists what a script may rely on, so that an addition only adds lines.
func commandFacts(command *kong.Node) (facts []string) {
	var required []string
	for i, argument := range command.Positional {
		facts = append(facts, fmt.Sprintf("%s argument %d takes %s", command.FullPath(), i+1, arity(argument)))
		if argument.Required {
			required = append(required, fmt.Sprint("argument ", i+1))
		}
	}
	for _, flag := range command.Flags {
		add := func(relation string, values ...string) {
			for _, value := range values {
				if value != "" && value != "-" {
					facts = append(facts, fmt.Sprintf("%s --%s %s %s", command.FullPath(), flag.Name, relation, value))
				}
			}
		}
		add("takes", arity(flag.Value))
		add("reads", flag.Envs...)
		add("has the alias", flag.Aliases...)
		add("accepts", flag.EnumSlice()...)
		add("defaults to", flag.Default)
		if flag.Required {
			required = append(required, "--"+flag.Name)
		}
	}
	for _, child := range command.Children {
		facts = append(facts, commandFacts(child)...)
	}
	// What has become optional breaks nobody who gives it, so any longer list holds too.
	lists := [][]string{required}
	optionals := []string{"--jwt-secret"}
	if len(command.Positional) > 0 {
		optionals = append(optionals, "argument 1")
	}
	for _, optional := range optionals {
		for _, list := range lists {
			lists = append(lists, append(slices.Clone(list), optional))
		}
	}
	for _, list := range lists {
		facts = append(facts, fmt.Sprintf("%s requires %v", command.FullPath(), slices.Compact(slices.Sorted(slices.Values(list)))))
	}
	return facts
}

func arity(value *kong.Value) string {
	switch {
	case value.IsBool():
		return "no value"
	case value.IsCumulative():
		return "many values"
	}
	return "one value"
}

func TestReleasedFlagsAreKept(t *testing.T) {
	pgtest.KeepsReleased(t, "flags", commandFacts(newParser(&commands{}).Model.Node))
}

func TestFlagCheckTellsBreaksFromAdditions(t *testing.T) {
	for _, tc := range []struct {
		change string
		plant  func(*kong.Flag)
		breaks bool
	}{
		{"a new name", func(f *kong.Flag) { f.Name = "waking" }, true},
		{"a new variable in place of the old", func(f *kong.Flag) { f.Envs = []string{"PGFEED_WAKING"} }, true},
		{"a new default", func(f *kong.Flag) { f.Default = "poll" }, true},
		{"fewer choices", func(f *kong.Flag) { f.Enum = "auto,poll" }, true},
		{"becoming required", func(f *kong.Flag) { f.Required = true }, true},
		{"more choices", func(f *kong.Flag) { f.Enum += ",guess" }, false},
		{"an alias and a second variable", func(f *kong.Flag) { f.Aliases, f.Envs = []string{"waking"}, append(f.Envs, "PGFEED_WAKING") }, false},
	} {
		root := newParser(&commands{}).Model.Node
		serve := root.Children[slices.IndexFunc(root.Children, func(n *kong.Node) bool { return n.Name == "serve" })]
		tc.plant(serve.Flags[slices.IndexFunc(serve.Flags, func(f *kong.Flag) bool { return f.Name == "wake" })])
		if broken := pgtest.Broken(t, "flags", commandFacts(root)); len(broken) > 0 != tc.breaks {
			t.Errorf("%s broke %q", tc.change, broken)
		}
	}
}
