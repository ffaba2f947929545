package changelog

import (
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// narrower chooses among several tables that one name fits.
type narrower func([]*store.Table) []*store.Table

// resolve returns the sorted names in the log of the tables that were typed. An error may list those that are known.
func (m meanings) resolve(typedNames []string, known []*store.Table, narrow narrower) (names []string, err error) {
	for _, typed := range typedNames {
		meant := m.find(typed, narrow)
		switch {
		case len(meant) == 0:
			present := slices.DeleteFunc(slices.Clone(known), func(t *store.Table) bool { return !t.IsWanted })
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
type meanings map[columns.Name][]*store.Table

func (m meanings) find(typed string, narrow narrower) []*store.Table {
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

// hasAll reports whether each name fits some table.
func (m meanings) hasAll(lists ...[]string) bool {
	return !slices.ContainsFunc(slices.Concat(lists...), func(typed string) bool { return m.find(typed, slices.Clip) == nil })
}

// meaningsOf finds each table by its name in the log, with or without its schema.
// One that was renamed is also found by its present name, unless that is a name in the log.
func meaningsOf(known []*store.Table) meanings {
	byName := func(nameOf func(*store.Table) string) map[columns.Name][]*store.Table {
		meanings := map[columns.Name][]*store.Table{}
		for _, table := range known {
			whole := columns.ParseName(nameOf(table), filter.LowerASCII)
			for _, name := range []columns.Name{whole, {Table: whole.Table}} {
				meanings[name] = append(meanings[name], table)
			}
		}
		return meanings
	}
	meanings := byName(func(t *store.Table) string { return t.Name })
	if slices.ContainsFunc(known, func(t *store.Table) bool { return t.PresentName != t.Name }) {
		for name, meant := range byName(func(t *store.Table) string { return t.PresentName }) {
			if meanings[name] == nil {
				meanings[name] = meant
			}
		}
	}
	return meanings
}

func joinNames(known []*store.Table, separator string) string {
	names := make([]string, len(known))
	for i, table := range known {
		names[i] = table.Name
	}
	return strings.Join(names, separator)
}
