package main

import (
	"errors"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/yamlfile"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/rules"
)

func readRules(list yamlfile.Value) *fanout.Rules {
	var (
		typed []fanout.Rule
		keys  []map[string]yamlfile.Value
	)
	for _, entry := range list.List() {
		values := entry.Keys("table", "when", "where", "columns", "allow")
		rule := fanout.Rule{Table: values["table"].Text(), When: values["when"].Text(), Where: values["where"].Text(), Columns: readNames("columns", values["columns"])}
		rule.Allow, _ = splitList("allow", readEntries(values["allow"], yamlfile.Value.Text))
		typed, keys = append(typed, rule), append(keys, values)
	}
	parsed, err := fanout.ParseRules(typed)
	if mistake, ok := errors.AsType[*rules.Error](err); ok {
		at := keys[mistake.Number-1][mistake.Key]
		if !at.IsGiven() {
			at = list.List()[mistake.Number-1]
		}
		at.Fail("%s: %s", mistake.Key, mistake.Reason)
	}
	return parsed
}
