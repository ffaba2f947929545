package forward

import (
	"errors"
	"fmt"
	"time"
)

// failure is a send that was not delivered. Unless it is rejected, the destination was unavailable.
type failure struct {
	// rejected says that the item uses up an attempt.
	rejected bool
	// unreachable says that no item could have got through, as when there is no connection.
	unreachable bool
	retryAfter  time.Duration
	reason      string
}

func (f *failure) Error() string { return f.reason }

func rejected(format string, arguments ...any) error {
	return &failure{rejected: true, reason: fmt.Sprintf(format, arguments...)}
}

func unreachable(format string, arguments ...any) error {
	return &failure{unreachable: true, reason: fmt.Sprintf(format, arguments...)}
}

// failureOf takes any other error for an unavailable destination, so that the unforeseen parks nothing.
func failureOf(err error) failure {
	if failed, ok := errors.AsType[*failure](err); ok {
		return *failed
	}
	return failure{reason: err.Error()}
}
