package access

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/pgfeed/pgfeed/internal/params"
)

const secret = "0123456789abcdef0123456789abcdef"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sign takes claims as JSON members, with %d for a time in the future.
func sign(t *testing.T, method jwt.SigningMethod, key any, keyID, members string) string {
	t.Helper()
	var claims jwt.MapClaims
	decoder := json.NewDecoder(strings.NewReader("{" + strings.ReplaceAll(members, "%d", fmt.Sprint(time.Now().Unix()+600)) + "}"))
	decoder.UseNumber()
	must(t, decoder.Decode(&claims))
	token := jwt.NewWithClaims(method, claims)
	if keyID != "" {
		token.Header["kid"] = keyID
	}
	text, err := token.SignedString(key)
	must(t, err)
	return text
}

func wantVerdict(t *testing.T, tokens Tokens, token, want string) {
	t.Helper()
	bearer, err := tokens.Check(t.Context(), token)
	got := fmt.Sprint(err)
	if err == nil {
		spelled := make([]params.Values, len(bearer.grants))
		for i, grant := range bearer.grants {
			spelled[i] = grant.Values()
		}
		got = fmt.Sprint("granted ", spelled)
	}
	if !strings.Contains(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestClaimsInDoubtAllowNothing(t *testing.T) {
	signed, err := NewVerifier(t.Context(), VerifierOptions{Secrets: []string{secret}, Issuer: "shop", Audience: "feed", Logger: slog.Default()})
	must(t, err)
	tokens := Tokens{}.OrSigned(signed)
	const valid = `"exp":%d,"iss":"shop","aud":["other","feed"]`
	for members, want := range map[string]string{
		valid:                    "granted []",
		valid + `,"PGFEED":[{}]`: "granted []",
		valid + `,"pgfeed":[{}]`: "granted [map[]]",
		valid + `,"pgfeed":[{"where.id":[9007199254740993,"a,b"," c",""],"tables":"t"}]`: `granted [map[tables:[t] where.id:[9007199254740993 "a,b" " c" ""]]]`,
		valid + `,"pgfeed":[{"tables":["t"],"where.id":[]}]`:                             "granted []",
		valid + `,"pgfeed":[{"allow":[]},{"tables":"t","allow":[]}]`:                     "granted [map[allow:[]] map[allow:[] tables:[t]]]",
		valid + `,"pgfeed":[{"where.id":null}]`:                                          "none may be null",
		valid + `,"pgfeed":[{"where.id":[null]}]`:                                        "none may be null",
		valid + `,"pgfeed":[{"accounts":["alice,bob"]}]`:                                 "must be one value",
		valid + `,"pgfeed":[{"accounts":[""]}]`:                                          "must be one value",
		valid + `,"pgfeed":[null]`:                                                       "must be an object",
		valid + `,"pgfeed":{}`:                                                           "must be a list",
		valid + `,"nbf":%d`:                                                              "nbf",
		`"iss":"shop","aud":"feed"`:                                                      "it needs exp",
		`"exp":"never","iss":"shop","aud":"feed"`:                                        "wrong type",
		`"exp":1,"iss":"shop","aud":"feed"`:                                              "token_expired",
		`"exp":1,"iss":"bank","aud":"feed"`:                                              "its iss",
		`"exp":%d,"iss":"shop","aud":"other"`:                                            "its aud",
	} {
		wantVerdict(t, tokens, "Bearer "+sign(t, jwt.SigningMethodHS256, []byte(secret), "", members), want)
	}
	wantVerdict(t, tokens, sign(t, jwt.SigningMethodHS256, []byte("another"), "", `"exp":1`), "signature")
	wantVerdict(t, tokens, sign(t, jwt.SigningMethodHS512, []byte(secret), "", valid), "algorithm")
	wantVerdict(t, tokens, sign(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "", valid), "algorithm")
	wantVerdict(t, tokens, secret, "the token is wrong")
	wantVerdict(t, tokens, "a.b."+strings.Repeat("c", maxTokenBytes), "over the limit")
}

func TestKeysRotateAndOutlastTheirServer(t *testing.T) {
	t.Parallel()
	keys := map[string]*ecdsa.PrivateKey{}
	for _, id := range []string{"first", "second", "third"} {
		var err error
		keys[id], err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
	}
	// The server publishes one key, or is down while there is none.
	var published atomic.Value
	published.Store("")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		id := published.Load().(string)
		if id == "" {
			panic(http.ErrAbortHandler)
		}
		if keys[id] == nil {
			_, _ = w.Write([]byte(id))
			return
		}
		key, _ := jwkset.NewJWKFromKey(&keys[id].PublicKey, jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: id}})
		_ = json.NewEncoder(w).Encode(jwkset.JWKSMarshal{Keys: []jwkset.JWKMarshal{key.Marshal()}})
	}))
	defer server.Close()
	var log bytes.Buffer
	signed, err := NewVerifier(t.Context(), VerifierOptions{JWKSURL: server.URL + "/?key=hush", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	must(t, err)
	tokens := Tokens{}.OrSigned(signed)
	const claims = `"exp":%d,"pgfeed":[{}]`
	tokenOf := func(id string) string { return sign(t, jwt.SigningMethodES256, keys[id], id, claims) }

	wantVerdict(t, tokens, tokenOf("first"), "unavailable")
	published.Store("first")
	wantVerdict(t, tokens, tokenOf("first"), "granted")
	wantVerdict(t, tokens, sign(t, jwt.SigningMethodES256, keys["first"], "", claims), "granted")
	wantVerdict(t, tokens, sign(t, jwt.SigningMethodES256, keys["third"], "first", claims), "signature")
	public, err := x509.MarshalPKIXPublicKey(&keys["first"].PublicKey)
	must(t, err)
	wantVerdict(t, tokens, sign(t, jwt.SigningMethodHS256, public, "first", claims), "algorithm")

	published.Store("second")
	wantVerdict(t, tokens, tokenOf("second"), "granted")
	wantVerdict(t, tokens, tokenOf("first"), "unauthorized")
	published.Store("")
	wantVerdict(t, tokens, tokenOf("third"), "unavailable")
	wantVerdict(t, tokens, tokenOf("second"), "granted")
	published.Store(`{"error":"rate limited"}`)
	wantVerdict(t, tokens, tokenOf("third"), "unavailable")
	wantVerdict(t, tokens, tokenOf("second"), "granted")
	published.Store(`{"keys":[]}`)
	wantVerdict(t, tokens, tokenOf("third"), "unauthorized")
	wantVerdict(t, tokens, tokenOf("second"), "unauthorized")
	if text := log.String(); strings.Count(text, "cannot be fetched") != 2 || strings.Contains(text, "hush") {
		t.Errorf("the log is:\n%s", text)
	}
}
