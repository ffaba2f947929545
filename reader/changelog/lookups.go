package changelog

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// lookups has what subscriptions have found out under one catalog, so that the next need not ask the database again.
type lookups struct {
	catalog  *store.Catalog
	meanings func() meanings
	speller  *columns.Speller
	// types has a [columns.Type] for each base that has been asked for.
	types sync.Map
}

func (s *source) lookUp(state *store.State) *lookups {
	if known := s.lookups.Load(); known != nil && known.catalog == state.Catalog {
		return known
	}
	known := &lookups{catalog: state.Catalog, speller: columns.NewSpeller(s.pool)}
	known.meanings = sync.OnceValue(func() meanings { return meaningsOf(known.catalog.Tables) })
	s.lookups.Store(known)
	return known
}

// A cast would have to name the type, and so need a grant on its schema.
const typeSQL = `
	SELECT json_build_object(` + columns.TypeSQL + `, 'is_scalar', pgfeed.equality_schema(y.oid) IS NOT NULL)
	FROM pg_type y JOIN pg_namespace n ON n.oid = typnamespace WHERE nspname = (parse_ident($1))[1]::name AND typname = (parse_ident($1))[2]::name`

// typeOf returns a type without an id if the database no longer has it.
func (l *lookups) typeOf(ctx context.Context, base, monetary string, isLoose bool) (found columns.Type, err error) {
	if known, isKnown := l.types.Load(base); isKnown {
		found = known.(columns.Type)
	} else {
		err = pgread.Send(ctx, l.speller.Pool, pgtx.Query{SQL: typeSQL, Arguments: []any{base}, Read: func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, []any{&found}, func() error { return nil })
			return err
		}})
		if err != nil {
			return found, err
		}
		l.types.Store(base, found)
	}
	found.Monetary, found.IsLoose = monetary, isLoose
	return found, nil
}

// bindTest returns a test for one column of a shape. With isStrict, a value that is not of its type is an error.
func (l *lookups) bindTest(ctx context.Context, test *filter.Test, t *store.Table, column *store.Column, isStrict bool) (*filter.Test, error) {
	if test.Op == filter.Shown {
		return test.Named(column.Name), nil
	}
	as, err := l.typeOf(ctx, column.Base, t.Monetary, column.IsLoose)
	switch {
	case err != nil:
		return nil, err
	case as.ID == 0 && (column.IsEnum && test.Op == filter.Among || test.Op == filter.IsNull):
	case as.ID == 0:
		return nil, params.BadRequest(test.List.Name(), "the next change was logged with the type %s, which is gone; start again with from=snapshot", column.Base)
	default:
		if test, err = l.speller.Bind(ctx, test, as, isStrict); err != nil {
			return nil, err
		}
	}
	return test.Named(column.Name), nil
}

// resolveWhere finds the columns that were typed in some tables, or in all for nil, and checks the values.
// A column that is gone counts if the table has had it since a time.
func (l *lookups) resolveWhere(ctx context.Context, names []string, typed filter.Filter, since int64) (*columns.Filter, error) {
	var (
		present   []columns.Table
		spellings []string
	)
	for _, test := range typed.Tests() {
		spellings = append(spellings, columns.NamesOf(test)...)
	}
	spellings = filter.Sorted(spellings)
	for _, t := range l.catalog.Among(names) {
		if t.Present == nil {
			continue
		}
		table := columns.Table{Name: t.Name, Columns: map[string]columns.Type{}}
		for _, name := range spellings {
			if err := l.addColumn(ctx, table, t, name, since); err != nil {
				return nil, err
			}
		}
		present = append(present, table)
	}
	return columns.Resolve(ctx, l.speller, present, typed, lacksColumn)
}

func (l *lookups) addColumn(ctx context.Context, to columns.Table, t *store.Table, name string, since int64) (err error) {
	column := t.Present.Named(name)
	if shapes := t.ShapesFrom(since); since != 0 {
		for i := 0; column == nil && i < len(shapes); i++ {
			column = shapes[i].Named(name)
		}
	}
	if column != nil {
		to.Columns[name], err = l.typeOf(ctx, column.Base, t.Monetary, column.IsLoose)
	}
	return err
}
