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
	return granted.With(f...), nil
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
		return &reader.Error{Code: reader.CodeForbidden, Message: "the token's grant does not fit this server: " + coded.Message}
	}
	return err
}

// Exceeds returns the refusal of a filter that asks for more than its grant. It repeats no value, so it confirms none.
func Exceeds(name string) error {
	return params.Forbidden(name, "it asks for more than the token grants; leave it out to get all that is granted")
}
