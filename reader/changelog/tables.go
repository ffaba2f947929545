package changelog

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// tracked is a table that is being logged.
type tracked struct {
	Name string
	// Problem says why its changes cannot be logged now, if they cannot.
	Problem string
}

// trackedTables returns them in the order in which a snapshot visits them.
func trackedTables(ctx context.Context, db pgread.Querier) ([]tracked, error) {
	rows, err := db.Query(ctx, `SELECT name, coalesce(problem, '') FROM pgfeed.tracked WHERE relation IS NOT NULL`)
	if err != nil {
		return nil, err
	}
	tables, err := pgx.CollectRows(rows, pgx.RowToStructByPos[tracked])
	slices.SortFunc(tables, func(a, b tracked) int { return strings.Compare(a.Name, b.Name) })
	return tables, err
}

// resolve finds the tables that the client means.
func (s *stream) resolve(ctx context.Context, db pgread.Querier) error {
	known, err := trackedTables(ctx, db)
	if err != nil {
		return err
	}
	meanings := map[tableName][]string{}
	for _, table := range known {
		whole, _ := parseTableName(table.Name)
		meanings[whole] = []string{table.Name}
		bare := tableName{table: whole.table}
		meanings[bare] = append(meanings[bare], table.Name)
	}

	var names []string
	for _, typed := range s.typedTables {
		name, ok := parseTableName(typed)
		switch meant := meanings[name]; {
		case !ok || len(meant) == 0:
			return reader.BadRequest("tables", "%.128q is not tracked; a name with capitals needs double quotes, and the tracked tables are: %.1000s",
				typed, strings.Join(namesOf(known), ", "))
		case len(meant) > 1:
			return reader.BadRequest("tables", "%.128q could be %s; give its schema", typed, strings.Join(meant, " or "))
		default:
			names = append(names, meant[0])
		}
	}
	slices.Sort(names)
	s.tables, s.resolved = slices.Compact(names), true

	for _, table := range known {
		if table.Problem != "" && s.wants(table.Name) {
			return &reader.Error{Code: reader.CodeUnavailable, Retry: true, Message: fmt.Sprintf(
				"changes to %s are not being logged, because %s; mend that, or run `pgfeed track` or `pgfeed untrack` on it", table.Name, table.Problem)}
		}
	}
	return nil
}

func namesOf(tables []tracked) (names []string) {
	for _, table := range tables {
		names = append(names, table.Name)
	}
	return names
}

func (s *stream) wants(table string) bool {
	_, listed := slices.BinarySearch(s.tables, table)
	return listed || s.tables == nil
}

type tableName struct{ schema, table string }

const identifier = `("(?:[^"]|"")+"|[^\s."]+)`

var tableNamePattern = regexp.MustCompile(`^(?:` + identifier + `\s*\.\s*)?` + identifier + `$`)

// parseTableName reads a name as SQL does.
func parseTableName(typed string) (name tableName, ok bool) {
	parts := tableNamePattern.FindStringSubmatch(typed)
	if parts == nil {
		return tableName{}, false
	}
	return tableName{schema: unquote(parts[1]), table: unquote(parts[2])}, true
}

func unquote(identifier string) string {
	if strings.HasPrefix(identifier, `"`) {
		return strings.ReplaceAll(identifier[1:len(identifier)-1], `""`, `"`)
	}
	return strings.ToLower(identifier)
}
