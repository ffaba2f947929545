package reader

import "fmt"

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
)

// Error is a failure that is fit to show to a client.
type Error struct {
	Code Code `json:"code"`
	// Message gives the cause and the remedy.
	Message string `json:"message"`
	// Retry says that the same request may succeed later.
	Retry bool `json:"retry"`
	// Oldest is the first position still held, with [CodeHistoryUnavailable].
	Oldest int64 `json:"oldest,omitempty"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// BadRequest returns an error that names the field at fault.
func BadRequest(field, format string, args ...any) *Error {
	return &Error{Code: CodeBadRequest, Message: field + ": " + fmt.Sprintf(format, args...)}
}
