package filter

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Test is what a filter asks of one column. It is the leaf of a [Condition], and a source binds it to the column's type.
type Test struct {
	// List has the column and the values.
	List *Where
	Op   Op
	// IsNegated is only for Among, HasElement and IsNull.
	IsNegated bool
	// Bare is the kind of any values that were written without quotes.
	Bare Bare
	// Order is set by binding, for the ops that need one.
	Order Order
	// InCondition says that the column is named as in SQL. At is the number of its first character there, or 0.
	InCondition bool
	At          int
}

// Op is a kind of test.
type Op uint8

// The kinds of test.
const (
	// Among holds if the column has one of the values.
	Among Op = iota
	// HasElement holds if the column is an array with one of them.
	HasElement
	IsNull
	// Shown always holds. It stands for a column that a stream shows.
	Shown
	// Below and the rest compare the column with one value.
	Below
	AtMost
	Above
	AtLeast
)

// Orders reports whether the op needs an [Order].
func (op Op) Orders() bool { return op >= Below }

// Symbol returns the operator of an op that orders.
func (op Op) Symbol() string {
	return [...]string{Below: "<", AtMost: "<=", Above: ">", AtLeast: ">="}[op]
}

// Bare is the type that SQL gives a value without quotes. One in quotes takes its column's.
type Bare uint8

// The kinds of values.
const (
	Quoted Bare = iota
	Number
	Boolean
)

// With returns the test for another column or other values.
func (t *Test) With(list *Where) *Test {
	if list == t.List {
		return t
	}
	changed := *t
	changed.List = list
	return &changed
}

// Ordered returns the test for a column that has an order.
func (t *Test) Ordered(order Order) *Test {
	if order == t.Order || !t.Op.Orders() {
		return t
	}
	changed := *t
	changed.Order = order
	return &changed
}

// Named returns the test for a column of another name.
func (t *Test) Named(column string) *Test {
	if t.List.isColumn && t.List.Path == column {
		return t
	}
	return t.With(InColumn(column, t.List.Values, t.List.Comparison))
}

// negated returns the test that holds where SQL finds this one false. Neither holds where it finds NULL.
func (t *Test) negated() *Test {
	changed := *t
	if t.Op.Orders() {
		changed.Op = [...]Op{Below: AtLeast, AtMost: Above, Above: AtMost, AtLeast: Below}[t.Op]
	} else {
		changed.IsNegated = !t.IsNegated
	}
	return &changed
}

func (t *Test) holdsFor(value gjson.Result) bool {
	switch t.Op {
	case IsNull:
		return (value.Type == gjson.Null) != t.IsNegated
	case HasElement:
		return value.Type != gjson.Null && t.holdsForElements(value)
	}
	text, isScalar := Text(value)
	if text = t.List.Comparison.Normalise(text); !isScalar || t.Op == Among {
		return isScalar && t.List.has(text) != t.IsNegated
	}
	order, isOrdered := t.Order.compare(text, t.List.Values[0])
	return isOrdered && (order < 0 && t.Op <= AtMost || order > 0 && t.Op >= Above || order == 0 && (t.Op == AtMost || t.Op == AtLeast))
}

func (t *Test) holdsForElements(array gjson.Result) bool {
	hasNull := false
	for element := range elementsOf(array) {
		text, isScalar := Text(element)
		if isScalar && t.List.has(t.List.Comparison.Normalise(text)) {
			return !t.IsNegated
		}
		hasNull = hasNull || !isScalar
	}
	return t.IsNegated && !hasNull
}

// elementsOf yields those of an array of any dimension. Any other value is its own only element.
func elementsOf(value gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		for pending := []gjson.Result{value}; len(pending) > 0; {
			next := pending[len(pending)-1]
			if pending = pending[:len(pending)-1]; next.IsArray() {
				pending = append(pending, next.Array()...)
			} else if !yield(next) {
				return
			}
		}
	}
}

func (t *Test) branches() []Branch {
	if t.IsNegated || t.Op != Among && t.Op != HasElement {
		return anyRow
	}
	term := t.List.term()
	if t.Op == HasElement {
		term.Name, term.HasElements = term.Name+"[]", true
	}
	return []Branch{{term}}
}

// Blame makes a complaint about the test's column one that points at the test. It leaves any other error as it is.
func (t *Test) Blame(err error) error {
	coded, _ := errors.AsType[*reader.Error](err)
	if coded == nil || !params.IsWhere(coded.Field) || !t.InCondition && t.Op != Shown {
		return err
	}
	name, place := params.NameCondition, fmt.Sprintf("%.64s", QuoteName(t.List.Path))
	if t.Op == Shown {
		name, place = NameColumns, fmt.Sprintf("%.64s", t.List.Path)
	} else if t.At > 0 {
		place += fmt.Sprintf(", at character %d", t.At)
	}
	blamed := params.BadRequest(name, "%s: %s", place, coded.Reason)
	blamed.Code = coded.Code
	return blamed
}

// Binder returns a test as it must be for some column.
type Binder func(*Test) (*Test, error)

// onColumns is a node that looks at a row's data.
type onColumns interface {
	Node
	bind(Binder) (Node, error)
	// appendTests adds its tests, in the order in which bind visits them.
	appendTests([]*Test) []*Test
}

// Bind returns the nodes that look at a row's data, with each of their tests bound. An error points at its test.
func (f Filter) Bind(bind Binder) (bound Filter, err error) {
	blaming := func(t *Test) (*Test, error) {
		bound, err := bind(t)
		return bound, t.Blame(err)
	}
	bound = f.OnData()
	for i := 0; err == nil && i < len(bound); i++ {
		bound[i], err = bound[i].(onColumns).bind(blaming)
	}
	if err != nil {
		return nil, err
	}
	return slices.Clip(bound), nil
}

// Tests returns all that the filter asks of columns.
func (f Filter) Tests() (tests []*Test) {
	for _, node := range f {
		if onData, isOnData := node.(onColumns); isOnData {
			tests = onData.appendTests(tests)
		}
	}
	return tests
}

// LacksColumn reports whether a row does not have a column that the filter tests, not even with null.
func (f Filter) LacksColumn(row Row) bool {
	return slices.ContainsFunc(f, func(node Node) bool {
		switch node := node.(type) {
		case *Where:
			return !node.IsIn(row)
		case *Condition:
			return node.lacksColumn(row)
		}
		return false
	})
}

func (c *Condition) lacksColumn(row Row) bool {
	return c.Test != nil && !c.Test.List.IsIn(row) || slices.ContainsFunc(c.Parts, func(part *Condition) bool { return part.lacksColumn(row) })
}
