package changelog

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Narrow implements [reader.Narrower]. The tables come first, so that any later error can only name granted ones.
func (s *source) Narrow(ctx context.Context, raw, grant reader.Request) (reader.Request, error) {
	granted, err := fields.ParseGrant(grant)
	if err != nil {
		return nil, err
	}
	own := s.newStream()
	if err := own.parse(raw); err != nil {
		return nil, err
	}
	if err := own.checkOpsWithin(granted); err != nil {
		return nil, err
	}
	names, err := own.tablesWithin(ctx, granted)
	if err != nil {
		return nil, remedies.Explain(err)
	}
	where, err := own.whereWithin(granted, own.resolver(ctx, names))
	if err != nil {
		return nil, remedies.Explain(err)
	}

	return own.filter.Narrowed(raw, granted, tables, names, where), nil
}

// CheckAllowed implements [reader.Sealer].
func (*source) CheckAllowed(raw reader.Request, allowed reader.Allowance) error {
	refuse := func(asked, word string) error {
		return &reader.Error{Code: reader.CodeForbidden, Message: asked + `: the token's grant shows only the present; it needs "` + word + `" in its list allow`}
	}
	included, err := parseInclusions(raw)
	switch {
	case err != nil:
		return err
	case included.has(includeOld) && !allowed.Old:
		return refuse("include", "old")
	case included.has(includeContext) && !allowed.Context:
		return refuse("include", "context")
	}
	// A cursor wins over any other start, and its seal limits it.
	if cursor, _ := raw.Text("cursor"); allowed.History || cursor != "" {
		return nil
	}
	var start request
	if err := start.parseStart(raw); err != nil || start.startsAtPresent() {
		return err
	}
	name, _ := raw.Start("after_seq", "after_time") // It has just been parsed.
	return refuse(name, "history")
}

// SealKey implements [reader.Sealer].
func (s *source) SealKey(ctx context.Context) ([]byte, error) {
	var secret cursorSecret
	err := pgread.Send(ctx, s.pool, querySecret(&secret))
	// The secret itself encrypts keys.
	key := sha256.Sum256(append([]byte("seal"), secret[:]...))
	return key[:], remedies.Explain(err)
}

// checkOpsWithin also covers a snapshot, whose rows come whatever ops a stream asks for.
func (s *stream) checkOpsWithin(granted filter.Filter) error {
	if s.startsInSnapshot && !granted.Passes([]string{ops.Key(opSnapshot)}, ops) {
		return &reader.Error{Code: reader.CodeForbidden, Message: "from: the token grants some ops, and snapshot is not among them"}
	}
	return s.filter.CheckWithin(granted, ops)
}

// whereWithin returns the stream's filters on columns, with the granted ones that it leaves out.
func (s *stream) whereWithin(granted filter.Filter, resolve func([]filter.Where) (*columns.Filter, error)) ([]filter.Where, error) {
	where, err := columns.Within(s.filter.Where(), granted.Where(), resolve)
	if err != nil || s.filter.Where() == nil || granted.Passes([]string{ops.Key(opUpdate)}, ops) {
		return where, err
	}
	// An update that crosses a filter arrives as an insert or a delete, so a narrower filter would show updates.
	_, err = columns.Within(granted.Where(), where, resolve)
	if coded, _ := errors.AsType[*reader.Error](err); len(where) > len(granted.Where()) || coded != nil && coded.Code == reader.CodeForbidden {
		return nil, &reader.Error{Code: reader.CodeForbidden, Message: "where: the token does not grant the op update, which a filter narrower than the grant's would show"}
	}
	return where, err
}

// tablesWithin returns the names in the log of the stream's tables, or of the granted ones if it names none.
func (s *stream) tablesWithin(ctx context.Context, granted filter.Filter) ([]string, error) {
	if !granted.Has(tables) && !s.filter.Has(tables) {
		return nil, nil
	}
	known, err := s.source.listTracked(ctx)
	if err != nil {
		return nil, err
	}
	if !granted.Has(tables) {
		return resolveNames(s.filter.Values(tables), known, s.narrowMeant)
	}

	// The usual errors list other tables, so none of them is passed on.
	var allowed []string
	meanings := meaningsOf(known)
	for _, typed := range granted.Values(tables) {
		// Whether the cursor is older than a table's end must not decide what a grant means.
		meant := meanings.find(typed, (&request{}).narrowMeant)
		if len(meant) == 1 {
			allowed = append(allowed, meant[0].Name)
		} else if !s.filter.Has(tables) || slices.Contains(s.filter.Values(tables), typed) {
			return nil, filter.Unusable(reader.BadRequest(tables.Name, "%.128q is not tracked, or needs its schema", typed))
		}
	}
	if !s.filter.Has(tables) {
		return allowed, nil
	}
	known = slices.DeleteFunc(known, func(t tracked) bool { return !slices.Contains(allowed, t.Name) })
	names, err := resolveNames(s.filter.Values(tables), known, s.narrowMeant)
	if err != nil {
		return nil, filter.Exceeds(tables.Name)
	}
	return names, nil
}

func (s *stream) resolver(ctx context.Context, names []string) func([]filter.Where) (*columns.Filter, error) {
	return func(typed []filter.Where) (*columns.Filter, error) {
		rows, err := s.resolveWhere(ctx, names, typed)
		if err != nil {
			return nil, err
		}
		return rows.Filter, nil
	}
}
