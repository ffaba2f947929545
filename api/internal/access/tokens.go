// Package access decides who is served.
package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/reader"
)

// Tokens say what a client must show: one of some secrets, or a signed token. With neither, all are served.
type Tokens struct {
	// Comparing digests keeps even a token's length from showing in the time taken.
	digests [][sha256.Size]byte
	signed  *Verifier
}

// NewTokens ignores the white space around each token.
func NewTokens(tokens []string) Tokens {
	var t Tokens
	for _, token := range tokens {
		t.digests = append(t.digests, digest(token))
	}
	return t
}

// OrSigned also takes what a verifier does, unless that is nil.
func (t Tokens) OrSigned(signed *Verifier) Tokens {
	t.signed = signed
	return t
}

// AreOptional reports whether all are served.
func (t Tokens) AreOptional() bool { return len(t.digests) == 0 && t.signed == nil }

// Ready returns an error while no client could be admitted.
func (t Tokens) Ready(ctx context.Context) error {
	if len(t.digests) == 0 && t.signed != nil && t.signed.lacksKeys(ctx) {
		return errors.New("no token can be checked, because --jwks-url has given no key that can be used")
	}
	return nil
}

func digest(token string) [sha256.Size]byte { return sha256.Sum256([]byte(strings.TrimSpace(token))) }

// Check takes a token, or the value of an Authorization header. The bearer is nil
// unless the token is a signed one. Its errors are a [*reader.Error].
func (t Tokens) Check(ctx context.Context, shown string) (*Bearer, error) {
	if t.AreOptional() {
		return nil, nil
	}
	if scheme, token, _ := strings.Cut(strings.TrimSpace(shown), " "); strings.EqualFold(scheme, "Bearer") {
		shown = token
	}
	shown = strings.TrimSpace(shown)
	if shown == "" {
		return nil, ErrNoToken
	}
	given, matches := digest(shown), 0
	for _, known := range t.digests {
		matches |= subtle.ConstantTimeCompare(known[:], given[:])
	}
	switch {
	case matches != 0:
		return nil, nil
	case t.signed != nil && strings.Count(shown, ".") == 2:
		return t.signed.verify(ctx, shown)
	}
	return nil, errWrongToken
}

type verdictKey struct{}

// verdict is what became of a request's token.
type verdict struct{ err error }

// Identify returns a request's context with the bearer of its signed token, if it has one.
// That comes before the route, since the caps go by the subject.
func (t Tokens) Identify(ctx context.Context, r *http.Request) context.Context {
	if t.signed == nil {
		return ctx
	}
	bearer, err := t.Check(ctx, Shown(r))
	return bearer.Limit(context.WithValue(ctx, verdictKey{}, verdict{err}))
}

// CheckRequest passes a signed token only if [Tokens.Identify] has put its limits into the request's context.
func (t Tokens) CheckRequest(r *http.Request) error {
	if known, isKnown := r.Context().Value(verdictKey{}).(verdict); isKnown && t.signed != nil {
		return known.err
	}
	bearer, err := t.Check(r.Context(), Shown(r))
	if bearer != nil {
		return errWrongToken
	}
	return err
}

// Shown returns what a request offers as its token, or "". A browser behind a
// proxy with a password of its own sends that in the header, so the URL comes first.
func Shown(r *http.Request) string {
	// A "+" that was typed into a URL arrives as a space, and no token has spaces.
	if token := strings.TrimSpace(wire.QueryValue(r, "access_token")); token != "" {
		return strings.ReplaceAll(token, " ", "+")
	}
	if header := r.Header.Get("Authorization"); !strings.HasPrefix(header, "Basic ") {
		return header
	}
	return ""
}

// CheckEarly is for protocols whose handshake may still bring the token. It
// refuses a wrong one, and says whether the handshake must show one.
func (t Tokens) CheckEarly(r *http.Request) (required Tokens, err error) {
	if Shown(r) != "" {
		return Tokens{}, t.CheckRequest(r)
	}
	return t, nil
}

var (
	// ErrNoToken refuses a client that has shown none.
	ErrNoToken = &reader.Error{
		Code: reader.CodeUnauthorized, Message: "a token is needed; send it as Authorization: Bearer, as access_token, or first on a WebSocket, in a message",
	}
	errWrongToken = &reader.Error{Code: reader.CodeUnauthorized, Message: "the token is wrong; ask the operator for the present one"}
)
