package webhook

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// reserved are the headers that pgfeed or HTTP itself must set. A fixed Idempotency-Key would make a receiver drop every item but the first.
var reserved = []string{
	"Webhook-Id", "Webhook-Timestamp", "Webhook-Signature", "Idempotency-Key",
	"Content-Length", "Content-Encoding", "Transfer-Encoding", "Connection", "Keep-Alive", "Upgrade", "Te", "Trailer",
}

// headerOf takes texts that have a header on each line. Its errors show no value, since most are secrets.
func headerOf(texts []string, user, password string) (http.Header, error) {
	given := http.Header{}
	for _, line := range strings.FieldsFunc(strings.Join(texts, "\n"), func(char rune) bool { return char == '\n' || char == '\r' }) {
		name, value, hasColon := strings.Cut(line, ":")
		name, value = http.CanonicalHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
		switch {
		case strings.TrimSpace(line) == "":
			continue
		case !hasColon || !httpguts.ValidHeaderFieldName(name):
			return nil, errors.New("--header must look like 'NAME: VALUE'")
		case value == "" || !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("--header: the value of %.64s is empty, or has a control character", name)
		case value[0] == '@':
			return nil, fmt.Errorf("--header: the value of %.64s begins with @; to read it from a file, put the whole header there and give --header @FILE", name)
		case slices.Contains(reserved, name):
			return nil, fmt.Errorf("--header cannot set %s", name)
		}
		given.Add(name, value)
	}
	// Idempotency-Key is not sent. It lets net/http try another connection if the endpoint has just closed an idle one.
	request := http.Request{Header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"pgfeed"}, "Idempotency-Key": nil}}
	if user+password != "" {
		if given["Authorization"] != nil {
			return nil, errors.New("a user or a password contradicts --header Authorization; give one of the two")
		}
		request.SetBasicAuth(user, password)
	}
	maps.Copy(request.Header, given)
	return request.Header, nil
}
