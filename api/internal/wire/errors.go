package wire

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// retrySeconds is the pause that a client is asked to make after a passing error.
const retrySeconds = "2"

// Reportable returns the error to tell a client, or nil if the client has
// gone. A server that stops gives its reason as the cause of ctx.
func Reportable(ctx context.Context, err error) *reader.Error {
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	coded, _ := errors.AsType[*reader.Error](err)
	return coded
}

// ErrorJSON encodes the message of type "error".
func ErrorJSON(err *reader.Error) []byte {
	message, _ := json.Marshal(struct { // These fields always marshal.
		Type string `json:"type"`
		*reader.Error
	}{"error", err})
	return message
}

// Refuse answers an HTTP request with an error: by its status, or as an event to an EventSource.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	coded := Reportable(r.Context(), err)
	if coded == nil {
		coded = params.BadRequest("request", "it was cut short")
	}
	if IsEventSource(r) {
		refuseByEvent(w, r, coded)
		return
	}
	if coded.Retry {
		w.Header().Set("Retry-After", retrySeconds)
	}
	if isAboutToken(coded) {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	WriteJSON(w, httpStatus(coded), json.RawMessage(ErrorJSON(coded)))
}

func isAboutToken(err *reader.Error) bool {
	return err.Code == reader.CodeUnauthorized || err.Code == reader.CodeTokenExpired
}

func httpStatus(err *reader.Error) int {
	switch {
	case err.Code == reader.CodeTooManyRequests:
		return http.StatusTooManyRequests
	case isAboutToken(err):
		return http.StatusUnauthorized
	case err.Retry:
		return http.StatusServiceUnavailable
	case err.Code == reader.CodeForbidden:
		return http.StatusForbidden
	case err.Code == reader.CodeNotFound:
		return http.StatusNotFound
	case err.Code == reader.CodeHistoryUnavailable:
		return http.StatusGone
	case err.Code == reader.CodeGenerationChanged || err.Code == reader.CodeConflict || err.Code == reader.CodeLeaseExpired:
		return http.StatusConflict
	case err.Code == reader.CodeUnavailable:
		return http.StatusFailedDependency
	}
	return http.StatusBadRequest
}

// WriteJSON answers with one JSON value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // Only a client that has gone makes it fail.
}
