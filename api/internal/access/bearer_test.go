package access

import (
	"encoding/json"
	"strings"
	"testing"
)

// A grant that lost a filter, or whose value fell into two, would allow more than its issuer meant.
func FuzzClaimKeepsEveryFilterAndValue(f *testing.F) {
	f.Add(`{"tables": ["orders", "a.\"b,c\""], "where.tenant": ["a,b", " c", 7, ""]}`)
	f.Add(`{"accounts": "alice", "irreversible": true}`)
	f.Add(`{"accounts": [], "actions": null}`)
	f.Fuzz(func(t *testing.T, text string) {
		var filters map[string]any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if decoder.Decode(&filters) != nil {
			return
		}
		grants, _ := parseGrants([]any{filters})
		for _, grant := range grants {
			for name, given := range filters {
				most := 1
				if list, isList := given.([]any); isList {
					most = len(list)
				}
				if count := len(grant[name]); count < 1 && (name != "allow" || most > 0) || count > most {
					t.Errorf("%q of %s became %q", name, text, grant[name])
				}
			}
		}
	})
}
