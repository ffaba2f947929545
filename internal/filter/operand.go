package filter

import (
	"slices"
	"strings"
)

// operand is a column, a value or a claim.
type operand struct {
	token
	bare Bare
	// isList says that a claim stands for all its elements.
	isList bool
}

var trueValue = operand{token: token{kind: wordToken, text: "true"}, bare: Boolean}

func (o operand) isValue() bool { return !o.isName() && o.kind != claimToken }

func (p *parser) operand() (o operand) {
	switch o.token = p.next; {
	case o.isName():
		return operand{token: p.column()}
	case o.is("(") && strings.HasPrefix(LowerASCII(strings.TrimSpace(p.rest)), "select"):
		p.fail(o.token, "a subquery can follow only IN or EXISTS")
	case o.kind == claimToken && !p.inRule:
		p.fail(o.token, "only an access rule can use a claim; %s", noPlaceholders)
	case o.kind == numberToken && !wholeNumber.MatchString(o.text):
		p.fail(o.token, "%s is no number; put it in single quotes", o.token)
	case o.kind == numberToken:
		o.bare = Number
	case o.is("true"), o.is("false"):
		o.bare = Boolean
	case o.kind != textToken && o.kind != claimToken && !o.is("null"):
		p.unexpected("a column or a value")
	}
	p.take()
	return o
}

func (p *parser) name(wanted string) token {
	if !p.next.isName() {
		p.unexpected(wanted)
	} else if len(p.next.text) > longestName {
		p.fail(p.next, "a name takes at most %d bytes", longestName)
	}
	return p.take()
}

func (p *parser) column() token {
	column := p.name("a column")
	switch {
	case p.next.is("("), column.kind == wordToken && slices.Contains(bareFunctions, column.text):
		p.refuseFunction(column)
	case p.next.kind == textToken:
		p.fail(column, "an operator must follow %s; a value needs no type before it, since it is read as its column's", column)
	case p.accept("."):
		return p.qualified(column)
	}
	return column
}

// qualified reads the name that follows another and a dot.
func (p *parser) qualified(qualifier token) token {
	name := p.next
	p.take()
	switch {
	case p.next.is("("):
		p.refuseFunction(name)
	case p.scope == nil:
		p.fail(qualifier, "name the column alone, without its table; a part of a column cannot be compared")
	case !name.isName() || len(name.text) > longestName:
		p.fail(name, "a column must come here, and not %s", name)
	case qualifier.text != p.scope.name && p.scope.name != "":
		p.fail(qualifier, onlyOwnTable)
	default:
		p.scope.qualifiers = append(p.scope.qualifiers, qualifier)
	}
	return name
}

const onlyOwnTable = "a subquery can refer only to its own table; write COLUMN IN (SELECT ...) in place of a join"

// bareFunctions are those that SQL calls without parentheses.
var bareFunctions = []string{"current_date", "current_time", "current_timestamp", "current_user", "localtime", "localtimestamp", "session_user"}

func (p *parser) refuseFunction(name token) {
	if p.inRule {
		p.fail(name, "a rule cannot call a function such as %s; the user's id is :sub, and any other claim has a colon too", name)
	}
	p.fail(name, "a condition cannot call a function such as %s; give its value, or add a generated column", name)
}

// test returns the leaf for a column or a claim.
func (p *parser) test(subject operand, op Op, values ...operand) truth {
	t := &Test{Op: op, InCondition: true, At: subject.at}
	var (
		texts   []string
		claims  []operand
		hasNull bool
	)
	for _, value := range values {
		switch {
		case value.isName():
			p.fail(value.token, "a column can be compared only with a value; if %s is one, put it in single quotes", value.token)
		case value.kind == claimToken:
			claims = append(claims, value)
		case value.is("null"):
			hasNull = true
		case value.bare != Quoted && t.Bare != Quoted && value.bare != t.Bare:
			p.fail(value.token, "a list cannot have both numbers and booleans")
		default:
			texts, t.Bare = append(texts, value.text), max(t.Bare, value.bare)
		}
	}
	switch {
	case subject.isValue():
		p.fail(subject.token, "a comparison needs a column; for every row, write TRUE")
	case subject.isName() && p.scope == nil && p.field == fieldWhen:
		p.fail(subject.token, "it holds for a user and not for a row, so it can have no column such as %s; a claim begins with a colon, and a value has single quotes", subject.token)
	case subject.kind == claimToken && op.Orders() && t.Bare != Number && claims == nil:
		p.fail(subject.token, "a claim can be ordered only as a number")
	}
	if p.err != nil {
		return unknown
	}
	t.List = InColumn(subject.text, texts, Exactly)
	b := &blank{test: t, claims: claims, hasNull: hasNull}
	if subject.kind == claimToken {
		b.claim = subject.text
	}
	if b.claim != "" || claims != nil {
		return b.truth()
	}
	return truth{leafOf(t, hasNull), leafOf(t.negated(), hasNull)}
}

// leafOf follows SQL where a test's values have NULL among them, or are none.
func leafOf(t *Test, hasNull bool) *Condition {
	switch isEmpty := len(t.List.Values) == 0 && t.Op != IsNull; {
	case hasNull && (t.IsNegated || isEmpty):
		return never
	case isEmpty:
		return constant(t.IsNegated)
	}
	return &Condition{Test: t}
}

// scope is the table of a subquery.
type scope struct {
	// name is empty until it has been read.
	name string
	// qualifiers stand before its columns.
	qualifiers []token
}

func (p *parser) exists() (parsed truth) {
	p.take()
	p.inParentheses(func() {
		query := p.subquery()
		query.column = token{}
		parsed = (&blank{query: query}).truth()
	})
	return parsed
}

func (p *parser) inSubquery(left operand) truth {
	query := p.subquery()
	if !query.column.isName() {
		p.fail(left.token, "the subquery of IN must select one column")
	}
	if left.isName() || p.err != nil {
		p.test(left, IsNull)
		return (&blank{test: &Test{List: InColumn(left.text, nil, Exactly), InCondition: true, At: left.at}, query: query}).truth()
	}
	// Postgres can then look the value up, and compare it as the column's type.
	outer := p.scope
	p.scope = &scope{}
	column := operand{token: query.column}
	isEqual := p.test(column, Among, p.notNull(left))
	mayBeEqual := isEqual.or(p.test(column, IsNull))
	if left.kind == claimToken {
		mayBeEqual = mayBeEqual.or(p.test(left, IsNull))
	}
	p.scope = outer
	exists := func(also truth) truth {
		return (&blank{query: &subquery{table: query.table, where: allOf(query.where, also.yes)}}).truth()
	}
	return truth{exists(isEqual).yes, exists(mayBeEqual).no}
}

func (p *parser) subquery() *subquery {
	if !p.inRule {
		p.fail(p.next, "only an access rule can have a subquery")
	}
	query, outer := &subquery{where: always}, p.scope
	p.scope = &scope{}
	defer func() { p.scope = outer }()
	p.expect("select")
	p.accept("distinct")
	if !p.next.is("from") && !p.accept("*") {
		query.column = p.operand().token
	}
	p.expect("from")
	table := p.name("a table")
	if query.table = QuoteName(table.text); p.accept(".") {
		table = p.name("a table")
		query.table += "." + QuoteName(table.text)
	}
	if p.accept("as") || p.next.isName() && !slices.Contains(strings.Fields("join inner left cross limit order group union"), p.next.text) {
		table = p.name("a name")
	}
	for _, qualifier := range p.scope.qualifiers {
		if qualifier.text != table.text {
			p.fail(qualifier, onlyOwnTable)
		}
	}
	if p.scope.name = table.text; p.accept("where") {
		query.where = p.disjunction().yes
	}
	return query
}
