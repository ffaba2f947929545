package filter

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/params"
)

// Condition is the node "where": tests that are joined by AND and OR. It has no NOT, which the
// parser has moved into the tests. So a test that SQL finds to be NULL counts as one that fails.
type Condition struct {
	// Test is nil unless it is a leaf. Otherwise all its parts must hold, or with IsAny one of them.
	Test  *Test
	IsAny bool
	Parts []*Condition
	// blank is nil, but for a leaf of a [Template] that has yet to be filled in.
	blank *blank
}

var always, never = &Condition{}, &Condition{IsAny: true}

func constant(holds bool) *Condition {
	if holds {
		return always
	}
	return never
}

// IsAlways reports whether it passes every row.
func (c *Condition) IsAlways() bool { return c == always }

func (c *Condition) isLeaf() bool { return c.Test != nil || c.blank != nil }

func allOf(parts ...*Condition) *Condition { return join(false, parts) }
func anyOf(parts ...*Condition) *Condition { return join(true, parts) }

// join leaves no constant within a condition, and no junction within one of its kind.
func join(isAny bool, parts []*Condition) *Condition {
	joined := &Condition{IsAny: isAny, Parts: make([]*Condition, 0, len(parts))}
	for _, part := range parts {
		switch {
		case part == constant(isAny):
			return part
		case !part.isLeaf() && part.IsAny == isAny:
			joined.Parts = append(joined.Parts, part.Parts...)
		default:
			joined.Parts = append(joined.Parts, part)
		}
	}
	switch len(joined.Parts) {
	case 0:
		return constant(!isAny)
	case 1:
		return joined.Parts[0]
	}
	return joined
}

// replace returns the condition with each leaf replaced. It passes over those that can no longer make a difference.
func (c *Condition) replace(leaf func(*Condition) (*Condition, error)) (_ *Condition, err error) {
	if c.isLeaf() {
		return leaf(c)
	}
	parts := make([]*Condition, len(c.Parts))
	for i, part := range c.Parts {
		if parts[i], err = part.replace(leaf); err != nil || parts[i] == constant(c.IsAny) {
			return parts[i], err
		}
	}
	if slices.Equal(parts, c.Parts) {
		return c, nil
	}
	return join(c.IsAny, parts), nil
}

func (c *Condition) bind(bind Binder) (Node, error) {
	return c.replace(func(leaf *Condition) (*Condition, error) {
		bound, err := bind(leaf.Test)
		if bound == leaf.Test {
			return leaf, err
		}
		return &Condition{Test: bound}, err
	})
}

func (c *Condition) appendTests(tests []*Test) []*Test {
	if c.Test != nil {
		return append(tests, c.Test)
	}
	for _, part := range c.Parts {
		tests = part.appendTests(tests)
	}
	return tests
}

// Name implements [Node].
func (*Condition) Name() string { return params.NameCondition }

// Canonical implements [Node].
func (c *Condition) Canonical() []string { return []string{c.String()} }

// Covers implements [Node]. A grant's condition is not replaced by another, but holds beside it.
func (*Condition) Covers(Node) bool { return true }

// Match implements [Node].
func (c *Condition) Match(row Row) bool {
	if c.Test != nil {
		return c.Test.holdsFor(gjson.Get(row.Data, c.Test.List.selector))
	}
	for _, part := range c.Parts {
		if part.Match(row) == c.IsAny {
			return c.IsAny
		}
	}
	return !c.IsAny
}

// Branches implements [Node].
func (c *Condition) Branches() (branches []Branch) {
	if c.Test != nil {
		return c.Test.branches()
	}
	if !c.IsAny {
		return branchesOfAll(c.Parts)
	}
	for _, part := range c.Parts {
		branches = append(branches, part.Branches()...)
	}
	if len(branches) > maxBranches || slices.ContainsFunc(branches, Branch.isEmpty) {
		return anyRow
	}
	return branches
}

// SQL implements [Node].
func (c *Condition) SQL(d Dialect) string {
	if d.Test == nil {
		return ""
	}
	return "(" + c.spell(d.Test) + ")"
}

// String returns a text of which the parser makes the same condition again.
func (c *Condition) String() string { return c.spell((*Test).String) }

func (c *Condition) spell(leaf func(*Test) string) string {
	switch {
	case c.Test != nil:
		return leaf(c.Test)
	case c == always:
		return "TRUE"
	case c == never:
		return "FALSE"
	}
	parts := make([]string, len(c.Parts))
	for i, part := range c.Parts {
		if parts[i] = part.spell(leaf); part.IsAny {
			parts[i] = "(" + parts[i] + ")"
		}
	}
	if c.IsAny {
		return strings.Join(parts, " OR ")
	}
	return strings.Join(parts, " AND ")
}

func (t *Test) String() string {
	values := make([]string, len(t.List.Values))
	for i, value := range t.List.Values {
		isBare := t.Bare == Number && wholeNumber.MatchString(value) || t.Bare == Boolean && (value == "true" || value == "false")
		if values[i] = value; !isBare {
			values[i] = "'" + strings.ReplaceAll(value, "'", "''") + "'"
		}
	}
	column, list, not, equal := QuoteName(t.List.Path), strings.Join(values, ", "), "", " = "
	if t.IsNegated {
		not, equal = "NOT ", " <> "
	}
	switch {
	case t.Op == IsNull:
		return column + " IS " + not + "NULL"
	case t.Op == HasElement:
		return not + list + " = ANY(" + column + ")"
	case t.Op.Orders():
		return column + " " + t.Op.Symbol() + " " + list
	case len(values) == 1:
		return column + equal + list
	}
	return column + " " + not + "IN (" + list + ")"
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// QuoteName spells a column as a condition must.
func QuoteName(name string) string {
	if plainName.MatchString(name) && !slices.Contains(keywords, name) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Condition returns the filter's condition, or nil.
func (f Filter) Condition() *Condition {
	c, _ := f.Named(params.NameCondition).(*Condition)
	return c
}
