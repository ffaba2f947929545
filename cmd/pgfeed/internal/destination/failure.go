package destination

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Failure is a message that was not delivered. Unless it is rejected, the destination was unavailable.
type Failure struct {
	// IsRejected says that the item uses up an attempt.
	IsRejected bool
	// IsUnreachable says that no item could have got through, as when there is no connection.
	IsUnreachable bool
	RetryAfter    time.Duration
	Reason        string
}

func (f *Failure) Error() string { return f.Reason }

// Rejected is the failure of a message that is itself to blame.
func Rejected(format string, arguments ...any) error {
	return &Failure{IsRejected: true, Reason: fmt.Sprintf(format, arguments...)}
}

// Unreachable is the failure that any message would have had.
func Unreachable(format string, arguments ...any) error {
	return &Failure{IsUnreachable: true, Reason: fmt.Sprintf(format, arguments...)}
}

// FailureOf takes any other error for an unavailable destination, so that the unforeseen parks nothing.
func FailureOf(err error) Failure {
	if failed, ok := errors.AsType[*Failure](err); ok {
		return *failed
	}
	return Failure{Reason: err.Error()}
}

// All gives each message the same result.
func All(messages []Message, result error) []error {
	return slices.Repeat([]error{result}, len(messages))
}
