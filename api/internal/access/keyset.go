package access

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/MicahParks/jwkset"
	"github.com/tidwall/gjson"
)

// keySetTransport hands the library only the keys that it can use. It would refuse a whole set over one of the others.
type keySetTransport struct {
	logger *slog.Logger
	// passedOver is how many keys the last set had that could not be used.
	passedOver atomic.Int64
}

func (t *keySetTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// Fetches are rare, so no connection is kept, and none outlives the server.
	request = request.Clone(request.Context())
	request.Close = true
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	defer func(received io.Closer) { _ = received.Close() }(response.Body)
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxKeySetBytes))
	// The library would take any object, such as a proxy's complaint, for a set without keys.
	published := gjson.GetBytes(body, "keys")
	if err != nil || !published.IsArray() || !json.Valid(body) {
		return nil, cmp.Or(err, errors.New("the answer has no list of keys"))
	}

	var (
		usable  jwkset.JWKSMarshal
		reasons []error
	)
	for _, member := range published.Array() {
		key, err := signingKey(member)
		if err != nil {
			reasons = append(reasons, fmt.Errorf("%.64q: %w", member.Get("kid").String(), err))
			continue
		}
		usable.Keys = append(usable.Keys, key)
	}
	if count := int64(len(reasons)); t.passedOver.Swap(count) != count && count > 0 {
		t.logger.Info("some keys at --jwks-url are passed over", "count", count, "usable", len(usable.Keys), "first", reasons[0])
	}
	body, _ = json.Marshal(usable) // It has only strings.
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// signingKey keeps only what checking a signature needs. So a wrong thumbprint or certificate does not spoil a key.
func signingKey(member gjson.Result) (jwkset.JWKMarshal, error) {
	text := func(name string) string { return member.Get(name).String() }
	key := jwkset.JWKMarshal{
		KTY: jwkset.KTY(text("kty")), KID: text("kid"), ALG: jwkset.ALG(text("alg")), CRV: jwkset.CRV(text("crv")),
		N: text("n"), E: text("e"), X: text("x"), Y: text("y"),
	}
	if use := text("use"); use != "" && use != string(jwkset.UseSig) {
		return key, errors.New("its use is not sig")
	}
	if member.Get("key_ops.0").Exists() && !member.Get(`key_ops.#(=="verify")`).Exists() {
		return key, errors.New("its key_ops lack verify")
	}
	// Such a key has only one algorithm, which goes by two names.
	if key.CRV == jwkset.CrvEd25519 {
		key.ALG = ""
	}
	_, err := jwkset.NewJWKFromMarshal(key, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{})
	return key, err
}
