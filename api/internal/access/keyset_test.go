package access

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
)

func withKeySet(t *testing.T, keys ...string) Tokens {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"keys":[%s]}`, strings.Join(keys, ","))
	}))
	t.Cleanup(server.Close)
	signed, err := NewVerifier(t.Context(), VerifierOptions{JWKSURL: server.URL, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return Tokens{}.OrSigned(signed)
}

func TestOddKeySpoilsNoOther(t *testing.T) {
	t.Parallel()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	key := func(id, members string) string {
		return fmt.Sprintf(`{"kid":%q,"kty":"OKP","crv":"Ed25519","x":%q%s}`, id, base64.RawURLEncoding.EncodeToString(public), members)
	}
	unusable := []string{
		key("odd use", `,"use":"jwt-svid"`), key("encrypts", `,"use":"enc"`), key("wraps", `,"key_ops":["wrapKey"]`),
		`{"kid":"shared","kty":"oct","k":"c2VjcmV0"}`, `{"kid":"cut","kty":"RSA","e":"AQAB"}`, `{"kid":7,"kty":"AKP"}`, `null`,
	}
	tokens := withKeySet(t, append(unusable,
		key("plain", ""), key("old name", `,"alg":"EdDSA"`), key("new name", `,"alg":"Ed25519","use":"sig","key_ops":["verify","attest"]`),
		key("wrong thumbprint", `,"x5t":"MDEyMzQ1Njc4OUFCQ0RFRg","x5c":["AAAA"]`))...)
	must(t, tokens.Ready(t.Context()))
	for id, want := range map[string]string{
		"plain": "granted", "old name": "granted", "new name": "granted", "wrong thumbprint": "granted", "odd use": "unauthorized", "wraps": "unauthorized",
	} {
		t.Run(id, func(t *testing.T) {
			for _, method := range []jwt.SigningMethod{jwt.SigningMethodEdDSA, &ed25519Method{}} {
				wantVerdict(t, tokens, sign(t, method, private, id, `"exp":%d,"pgfeed":[{}]`), want)
			}
		})
	}
	if withKeySet(t, unusable...).Ready(t.Context()) == nil {
		t.Error("a server without one usable key is ready")
	}
}

func TestShortOrPublicSecretIsRefused(t *testing.T) {
	for _, key := range []string{"", secret[1:], "-----BEGIN PUBLIC KEY-----\n" + secret} {
		if _, err := NewVerifier(t.Context(), VerifierOptions{Secrets: []string{secret, key}}); err == nil {
			t.Errorf("%q is taken for a key", key)
		}
	}
}
