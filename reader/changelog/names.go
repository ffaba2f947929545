package changelog

import (
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// resolveNames returns the sorted names in the log of the tables that were typed. Narrow chooses among several that one name fits.
func resolveNames(typedNames []string, known []tracked, narrow func([]tracked) []tracked) (names []string, err error) {
	meanings := meaningsOf(known)
	for _, typed := range typedNames {
		meant := meanings.find(typed, narrow)
		switch {
		case len(meant) == 0:
			present := slices.DeleteFunc(known, func(t tracked) bool { return t.IsFormer })
			return nil, params.BadRequest("tables", "%.128q is not tracked; a name with capitals needs double quotes, and the tracked tables are: %.1000s",
				typed, joinNames(present, ", "))
		case len(meant) > 1:
			return nil, params.BadRequest("tables", "%.128q could be %s; give its schema", typed, joinNames(meant, " or "))
		}
		names = append(names, meant[0].Name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// meanings has the tables that each name fits.
type meanings map[columns.Name][]tracked

func (m meanings) find(typed string, narrow func([]tracked) []tracked) []tracked {
	meant := m[columns.ParseName(typed, filter.LowerASCII)]
	if meant == nil {
		// In an encoding of one byte a character, Postgres folds the other letters too.
		meant = m[columns.ParseName(typed, strings.ToLower)]
	}
	if len(meant) > 1 {
		return narrow(meant)
	}
	return meant
}

// meaningsOf finds each table by its name in the log, with or without its schema.
// One that was renamed is also found by its present name, unless that is a name in the log.
func meaningsOf(known []tracked) meanings {
	byName := func(nameOf func(tracked) string) map[columns.Name][]tracked {
		meanings := map[columns.Name][]tracked{}
		for _, table := range known {
			whole := columns.ParseName(nameOf(table), filter.LowerASCII)
			for _, name := range []columns.Name{whole, {Table: whole.Table}} {
				meanings[name] = append(meanings[name], table)
			}
		}
		return meanings
	}
	meanings := byName(func(t tracked) string { return t.Name })
	if slices.ContainsFunc(known, func(t tracked) bool { return t.PresentName != t.Name }) {
		for name, meant := range byName(func(t tracked) string { return t.PresentName }) {
			if meanings[name] == nil {
				meanings[name] = meant
			}
		}
	}
	return meanings
}

func joinNames(known []tracked, separator string) string {
	names := make([]string, len(known))
	for i, table := range known {
		names[i] = table.Name
	}
	return strings.Join(names, separator)
}
