package reader

import (
	"context"
	"errors"
)

// Code says why a stream was refused or ended.
type Code string

// The codes of the protocol.
const (
	CodeBadRequest         Code = "bad_request"
	CodeUnauthorized       Code = "unauthorized"
	CodeHistoryUnavailable Code = "history_unavailable"
	CodeGenerationChanged  Code = "generation_changed"
	CodeTooManySubscribers Code = "too_many_subscribers"
	CodeUnavailable        Code = "unavailable"
	CodeForbidden          Code = "forbidden"
	CodeNotFound           Code = "not_found"
	CodeConflict           Code = "conflict"
	CodeLeaseExpired       Code = "lease_expired"
	CodeTooManyRequests    Code = "too_many_requests"
	CodeShuttingDown       Code = "shutting_down"
	CodeTokenExpired       Code = "token_expired"
)

// Error is a failure that is fit to show to a client.
type Error struct {
	Code Code `json:"code"`
	// Message gives the cause and the remedy.
	Message string `json:"message"`
	// Field is the name in the request that is at fault, if one is.
	Field string `json:"field,omitempty"`
	// Retry says that the same request may succeed later.
	Retry bool `json:"retry"`
	// Oldest is the first position still held, with [CodeHistoryUnavailable].
	Oldest int64 `json:"oldest,omitempty"`
	// Table is the one that has had a loss, with [CodeGenerationChanged] from the table source.
	Table string `json:"table,omitempty"`
	// BlockNum is the lowest final block whose events may have changed, with [CodeGenerationChanged] from an indexer.
	BlockNum *int64 `json:"block_num,omitempty"`
	// Same says that the queue which exists is as the request describes it, with [CodeConflict].
	Same bool `json:"same,omitempty"`

	// The rest is not sent to clients.

	// IsBlocked says that somebody must mend the cause, although it is worth waiting for that.
	IsBlocked bool `json:"-"`
	// HasOrphans says that events which were delivered from BlockNum on may be gone.
	HasOrphans bool `json:"-"`
	// Reason is the message without its field and, for a lost position, without its advice. It may be empty.
	Reason string `json:"-"`
	// Resume, unless it is empty, is the start that goes on right after what was lost, as a query string.
	Resume string `json:"-"`
}

// ErrEnded follows the message "end" of a stream that has asked for end_at. It is no failure.
var ErrEnded = errors.New("the stream has reached its end_at")

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Class says what to do about an error.
type Class uint8

const (
	// Transient is a failure that needs nobody's help to pass, such as a lost
	// connection or a lock. The call is repeated.
	Transient Class = iota
	// Blocked is a failure that somebody must mend, such as a revoked grant.
	// The position is still good, so a queue waits and says why. So does a
	// stream, unless the error's Retry says that the cause will last.
	Blocked
	// LostPosition means that what follows a cursor can no longer be had. It
	// ends a stream, and it alone ends a queue.
	LostPosition
	// Ended is no failure. The stream has reached its end, or its consumer has closed or cancelled it.
	Ended
)

// Classify returns the class of an error from a source or a hub, which is not nil.
func Classify(err error) Class {
	coded, ok := errors.AsType[*Error](err)
	switch {
	case errors.Is(err, ErrEnded) || errors.Is(err, context.Canceled):
		return Ended
	case !ok:
		return Transient
	}
	switch coded.Code {
	case CodeHistoryUnavailable, CodeGenerationChanged:
		return LostPosition
	case CodeShuttingDown, CodeTooManyRequests, CodeTooManySubscribers:
		return Transient
	case CodeUnavailable:
		if coded.Retry && !coded.IsBlocked {
			return Transient
		}
	case CodeBadRequest:
		if coded.Field == "cursor" {
			return LostPosition
		}
	}
	return Blocked
}
