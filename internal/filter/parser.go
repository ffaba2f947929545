package filter

import (
	"fmt"
	"strings"

	"github.com/pgfeed/pgfeed/internal/params"
)

// The limits of a condition. They also hold for its canonical text, which a queue stores and parses again.
const (
	maxConditionBytes = 64 << 10
	maxTests          = 256
	maxDepth          = 32
	longestName       = 256
)

// truth is a condition in SQL, which may be NULL: yes holds where it is true, and no where it is false.
type truth struct{ yes, no *Condition }

var unknown = truth{never, never}

func (t truth) not(isNegated bool) truth {
	if isNegated {
		return truth{t.no, t.yes}
	}
	return t
}

func (t truth) and(other truth) truth { return truth{allOf(t.yes, other.yes), anyOf(t.no, other.no)} }
func (t truth) or(other truth) truth  { return t.not(true).and(other.not(true)).not(true) }

// parser reads a condition by recursive descent. After its first error it sees only the end of the text.
type parser struct {
	lexer
	next token
	err  error
	// field is the name that errors blame.
	field string
	// inRule allows claims and subqueries. scope is nil outside a subquery.
	inRule       bool
	scope        *scope
	depth, tests int
}

func (p *parser) fail(at token, format string, args ...any) {
	if p.err == nil {
		p.err = params.BadRequest(p.field, "at character %d: %s", at.at, fmt.Sprintf(format, args...))
	}
	p.next, p.rest = token{at: at.at}, ""
}

func (p *parser) unexpected(wanted string) {
	if hint := hints[p.next.text]; hint != "" && p.next.is(p.next.text) {
		p.fail(p.next, "%s cannot stand here; %s", p.next, hint)
	}
	p.fail(p.next, "%s must come here, and not %s", wanted, p.next)
}

func (p *parser) take() (taken token) {
	taken, p.next = p.next, p.lexer.next()
	return taken
}

// accept takes the next token if it is that word or symbol.
func (p *parser) accept(text string) bool {
	isNext := p.next.is(text)
	if isNext {
		p.take()
	}
	return isNext
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.unexpected(strings.ToUpper(text))
	}
}

// parseConditions returns the condition that holds where all of some texts do.
func parseConditions(field string, typed []string) (Node, error) {
	all := always
	for _, text := range typed {
		parsed, err := (&parser{field: field}).parse(text)
		if err != nil {
			return nil, err
		}
		if all = allOf(all, parsed); len(all.appendTests(nil)) > maxTests || len(typed) > maxTests {
			return nil, params.BadRequest(field, "a condition takes at most %d comparisons; put a column's values in one IN", maxTests)
		}
	}
	// What has been written out may be longer or deeper than what was typed.
	_, err := (&parser{field: field}).parse(all.String())
	if err != nil {
		return nil, params.BadRequest(field, "written out in full, it is over the limit of 64 KiB, or of %d levels of parentheses", maxDepth)
	}
	return all, nil
}

func (p *parser) parse(text string) (*Condition, error) {
	switch {
	case len(text) > maxConditionBytes:
		return nil, params.BadRequest(p.field, "it is over the limit of 64 KiB; where.NAME takes longer lists")
	case !IsText(text):
		return nil, params.BadRequest(p.field, "it is not text in UTF-8")
	case strings.TrimSpace(text) == "":
		return nil, params.BadRequest(p.field, "it is empty; leave it out to match everything")
	}
	p.rest = text
	p.take()
	parsed := p.disjunction()
	if p.next.kind != endToken {
		p.unexpected("AND, OR or the end")
	}
	return parsed.yes, p.err
}

func (p *parser) disjunction() truth {
	parsed := p.conjunction()
	for p.accept("or") {
		parsed = parsed.or(p.conjunction())
	}
	return parsed
}

func (p *parser) conjunction() truth {
	parsed := p.negation()
	for p.accept("and") {
		parsed = parsed.and(p.negation())
	}
	return parsed
}

func (p *parser) negation() truth {
	isNegated := false
	for p.accept("not") {
		isNegated = !isNegated
	}
	switch {
	case p.next.is("exists"):
		return p.exists().not(isNegated)
	case p.next.is("("):
		var parsed truth
		p.inParentheses(func() { parsed = p.disjunction() })
		return parsed.not(isNegated)
	}
	if p.tests++; p.tests > maxTests {
		p.fail(p.next, "a condition takes at most %d comparisons; put a column's values in one IN", maxTests)
	}
	return p.predicate().not(isNegated)
}

func (p *parser) inParentheses(parse func()) {
	if p.depth++; p.depth > maxDepth {
		p.fail(p.next, "parentheses go at most %d deep", maxDepth)
	}
	p.expect("(")
	parse()
	p.expect(")")
	p.depth--
}

var orderings = map[string]Op{"<": Below, "<=": AtMost, ">": Above, ">=": AtLeast}

func (p *parser) predicate() truth {
	left := p.operand()
	switch op, isOrdering := orderings[p.next.text]; {
	case isOrdering && p.next.kind == symbolToken:
		p.take()
		return p.compare(left, op, p.operand())
	case p.accept("="):
		return p.equality(left, "any")
	case p.accept("<>"), p.accept("!="):
		return p.equality(left, "all").not(true)
	case p.accept("is"):
		return p.is(left)
	}
	isNegated := p.accept("not")
	switch {
	case p.accept("in"):
		return p.in(left).not(isNegated)
	case p.accept("between"):
		low := p.compare(left, AtLeast, p.operand())
		p.expect("and")
		return low.and(p.compare(left, AtMost, p.operand())).not(isNegated)
	case isNegated:
		p.unexpected("IN or BETWEEN")
	case left.bare == Boolean:
		return truth{always, never}.not(left.text == "false")
	case left.isValue():
		p.unexpected("a comparison")
	}
	return p.test(left, Among, trueValue)
}

// equality reads what follows = or <>, each of which has its word for an array.
func (p *parser) equality(left operand, quantifier string) (parsed truth) {
	if p.next.is("any") || p.next.is("all") {
		if !p.accept(quantifier) {
			p.fail(p.next, "only = ANY and <> ALL can be tested")
		}
		p.inParentheses(func() { parsed = p.elementOf(left, p.operand()) })
		return parsed
	}
	return p.compare(left, Among, p.operand())
}

func (p *parser) elementOf(element, array operand) truth {
	switch {
	case array.kind == claimToken && !element.isValue():
		array.isList = true
		return p.test(element, Among, array)
	case array.isValue() || element.isName():
		p.fail(array.token, "ANY takes a column that is an array, as in 'x' = ANY(tags); for a list of values, write IN")
	}
	return p.test(array, HasElement, p.notNull(element))
}

func (p *parser) is(left operand) truth {
	isNegated := p.accept("not")
	isNull := p.test(left, IsNull)
	if p.accept("null") {
		return isNull.not(isNegated)
	}
	if !p.next.is("true") && !p.next.is("false") {
		p.unexpected("NULL, TRUE or FALSE")
	}
	return p.test(left, Among, p.operand()).and(isNull.not(true)).not(isNegated)
}

func (p *parser) in(left operand) (parsed truth) {
	if p.next.kind == claimToken {
		return p.elementOf(left, p.operand())
	}
	p.inParentheses(func() {
		if p.next.is("select") {
			parsed = p.inSubquery(left)
			return
		}
		// Unlike SQL it takes an empty list, which a program may well have.
		var values []operand
		for more := !p.next.is(")"); more; more = p.accept(",") {
			values = append(values, p.operand())
		}
		parsed = p.test(left, Among, values...)
	})
	return parsed
}

// compare takes the column on either side.
func (p *parser) compare(left operand, op Op, right operand) truth {
	if left.isValue() || right.isName() && !left.isName() {
		left, right = right, left
		op = [...]Op{Below: Above, AtMost: AtLeast, Above: Below, AtLeast: AtMost}[op]
	}
	return p.test(left, op, p.notNull(right))
}

func (p *parser) notNull(value operand) operand {
	if value.is("null") {
		p.fail(value.token, "a comparison with NULL is never true; write IS NULL or IS NOT NULL")
	}
	return value
}
