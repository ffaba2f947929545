package filter

import (
	"errors"

	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Narrow returns the filter with the nodes of a grant that it leaves out. It refuses one that asks for more than the grant.
func (f Filter) Narrow(granted Filter) (Filter, error) {
	if err := f.CheckWithin(granted); err != nil {
		return nil, err
	}
	return f.Within(granted), nil
}

// Within is [Filter.Narrow] for a filter that has been checked. Where both have a condition, a row must meet both.
func (f Filter) Within(granted Filter) Filter {
	narrowed := granted.With(f...)
	if limit, own := granted.Condition(), f.Condition(); limit != nil && own != nil {
		limit, _ = limit.replace(func(leaf *Condition) (*Condition, error) { return withoutPlace(leaf), nil })
		return narrowed.With(allOf(limit, own))
	}
	return narrowed
}

// CheckWithin refuses a node that passes a row which the grant's node of that name does not.
func (f Filter) CheckWithin(granted Filter) error {
	for _, limit := range granted {
		for _, node := range f {
			if node.Name() == limit.Name() && !limit.Covers(node) {
				return Exceeds(node.Name())
			}
		}
	}
	return nil
}

// Unusable turns a complaint about a grant into the refusal of its bearer. It leaves any other error as it is.
func Unusable(err error) error {
	if coded, ok := errors.AsType[*reader.Error](err); ok && coded.Code == reader.CodeBadRequest {
		return &reader.Error{Code: reader.CodeForbidden, Reason: coded.Message, Message: "the token's grant does not fit this server: " + coded.Message}
	}
	return err
}

// Exceeds returns the refusal of a filter that asks for more than its grant. It repeats no value, so it confirms none.
func Exceeds(name string) error {
	return params.Forbidden(name, "it asks for more than the token grants; leave it out to get all that is granted")
}
