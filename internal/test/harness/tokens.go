package harness

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const SigningSecret = "a secret, of well over thirty-two bytes"

var WithSigning = []string{"--jwt-secret", "an earlier secret that is just as long", "--jwt-secret", SigningSecret}

func MintToken(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(MustRun(t, append([]string{"token", "--jwt-secret", SigningSecret}, args...)...))
}

// SignToken makes a token as an application would, which lasts until the given time.
func SignToken(t *testing.T, until time.Time, grants ...object) string {
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"exp": until.Unix(), "pgfeed": grants}).SignedString([]byte(SigningSecret))
	must(t, err)
	return token
}

// RepeatedAccounts is a query string with this many accounts, of which bob is the last.
func RepeatedAccounts(count int) string {
	var query strings.Builder
	for i := range count - 1 {
		fmt.Fprintf(&query, "accounts=user%d&", i)
	}
	return query.String() + "accounts=bob"
}
