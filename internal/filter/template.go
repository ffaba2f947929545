package filter

import (
	"slices"

	"github.com/tidwall/gjson"
)

// Template is the condition of an access rule. It may use a token's claims and subqueries, and becomes a [Condition] once those are filled in.
type Template struct{ root *Condition }

const fieldWhen = "when"

// ParseWhere reads a template that is about a row.
func ParseWhere(text string) (Template, error) { return parseTemplate(always.Name(), text) }

// ParseWhen reads one that has columns only in its subqueries.
func ParseWhen(text string) (Template, error) { return parseTemplate(fieldWhen, text) }

// parseTemplate takes no text for one that always holds.
func parseTemplate(field, text string) (Template, error) {
	if text == "" {
		return Template{always}, nil
	}
	root, err := (&parser{field: field, inRule: true}).parse(text)
	return Template{root}, err
}

// IsAlways reports whether it holds whatever the claims are.
func (t Template) IsAlways() bool { return t.root == always }

// blank is a leaf that needs a claim or a subquery.
type blank struct {
	// test has the values that were written out. It is nil for EXISTS.
	test    *Test
	hasNull bool
	// claim is the path of the claim that is tested, or empty if a column is.
	claim string
	// claims and query give more values.
	claims    []operand
	query     *subquery
	isNegated bool
}

type subquery struct {
	table string
	// column is no name for EXISTS.
	column token
	where  *Condition
}

func (b *blank) truth() truth {
	negated := *b
	negated.isNegated = true
	return truth{&Condition{blank: b}, &Condition{blank: &negated}}
}

// Subquery asks for the values of one column in the rows of a table that meet a condition.
type Subquery struct {
	// Table is as it was written. Column is empty if only the existence of a row counts.
	Table, Column string
	Where         *Condition
}

func (q Subquery) String() string {
	column := ""
	if q.Column != "" {
		column = QuoteName(q.Column) + " "
	}
	return "SELECT " + column + "FROM " + q.Table + " WHERE " + q.Where.String()
}

// Filter returns one that has the condition, and needs the column.
func (q Subquery) Filter() Filter {
	if q.Column == "" {
		return Filter{q.Where}
	}
	return Filter{NewColumns([]string{QuoteName(q.Column)}), q.Where}
}

// Answer is what a subquery gives. Without a column, it has one empty value if there is a row.
type Answer struct {
	// Values are sorted.
	Values  []string
	HasNull bool
}

// Fill returns the condition for some claims, which are a JSON object. It asks only the subqueries that can make a difference.
func (t Template) Fill(claims string, ask func(Subquery) (Answer, error)) (*Condition, error) {
	return t.root.replace(func(leaf *Condition) (*Condition, error) {
		b := leaf.blank
		if b == nil {
			return withoutPlace(leaf), nil
		}
		var answer Answer
		if b.query != nil {
			where, err := Template{b.query.where}.Fill(claims, ask)
			if err == nil && where != never {
				answer, err = ask(Subquery{Table: b.query.table, Column: b.query.column.text, Where: where})
			}
			if err != nil {
				return nil, err
			}
		}
		return b.fill(claims, answer), nil
	})
}

// withoutPlace is for a text that the client does not have.
func withoutPlace(leaf *Condition) *Condition {
	t := *leaf.Test
	t.At = 0
	return &Condition{Test: &t}
}

func (b *blank) fill(claims string, answer Answer) *Condition {
	if b.test == nil {
		return constant(len(answer.Values) > 0 != b.isNegated)
	}
	values, hasNull := slices.Concat(b.test.List.Values, answer.Values), b.hasNull || answer.HasNull
	for _, claim := range b.claims {
		found := []gjson.Result{gjson.Get(claims, claim.text)}
		if claim.isList {
			found = slices.Collect(elementsOf(found[0]))
		}
		for _, value := range found {
			if text, isScalar := Text(value); isScalar && IsText(text) {
				values = append(values, text)
			} else {
				hasNull = true
			}
		}
	}
	t := b.test.With(InColumn(b.test.List.Path, values, Exactly))
	if t.At = 0; b.isNegated {
		t = t.negated()
	}
	leaf := leafOf(t, hasNull)
	if b.claim == "" || leaf.Test == nil {
		return leaf
	}
	t.Order = Floats
	value := gjson.Get(claims, b.claim)
	return constant(t.holdsFor(value) && (t.Op == HasElement || t.Bare.fits(value.String())))
}

// fits reports whether a claim can be compared with such a value. If not, it counts as NULL.
func (b Bare) fits(claim string) bool {
	switch b {
	case Boolean:
		return claim == "true" || claim == "false"
	case Number:
		return wholeNumber.MatchString(claim)
	}
	return true
}

// Claims returns the paths, as gjson takes them, of all the claims that it uses.
func (t Template) Claims() (paths []string) {
	t.root.visitBlanks(func(b *blank) {
		if b.claim != "" {
			paths = append(paths, b.claim)
		}
		for _, claim := range b.claims {
			paths = append(paths, claim.text)
		}
	})
	return paths
}

func (c *Condition) visitBlanks(visit func(*blank)) {
	if c.blank != nil {
		if visit(c.blank); c.blank.query != nil {
			c.blank.query.where.visitBlanks(visit)
		}
	}
	for _, part := range c.Parts {
		part.visitBlanks(visit)
	}
}

// Outline returns the condition and its subqueries with only the values that were written out. That is enough to check
// their columns and to find their indexes. It must not be matched with rows.
func (t Template) Outline() (where *Condition, subqueries []Subquery) {
	t.root.visitBlanks(func(b *blank) {
		if b.query != nil {
			subqueries = append(subqueries, Subquery{Table: b.query.table, Column: b.query.column.text, Where: b.query.where.outline()})
		}
	})
	return t.root.outline(), subqueries
}

// Link is a column that is compared with the one that a subquery selects. The tables are as they were written.
type Link struct{ Table, Column, InnerTable, InnerColumn string }

// Links returns all that it has, if it is about a table.
func (t Template) Links(table string) (links []Link) {
	if b := t.root.blank; b != nil && b.query != nil {
		if links = (Template{b.query.where}).Links(b.query.table); b.test != nil {
			links = append(links, Link{table, b.test.List.Path, b.query.table, b.query.column.text})
		}
	}
	for _, part := range t.root.Parts {
		links = append(links, Template{part}.Links(table)...)
	}
	return links
}

// outline takes a leaf that is about no column to decide nothing.
func (c *Condition) outline() *Condition {
	switch b := c.blank; {
	case !c.isAboutColumns():
		return always
	case c.Test != nil:
		return c
	case b != nil && b.isNegated:
		return &Condition{Test: b.test.negated()}
	case b != nil:
		return &Condition{Test: b.test}
	}
	var parts []*Condition
	for _, part := range c.Parts {
		if part.isAboutColumns() {
			parts = append(parts, part.outline())
		}
	}
	return join(c.IsAny, parts)
}

func (c *Condition) isAboutColumns() bool {
	return c.Test != nil || c.blank != nil && c.blank.test != nil && c.blank.claim == "" || slices.ContainsFunc(c.Parts, (*Condition).isAboutColumns)
}
