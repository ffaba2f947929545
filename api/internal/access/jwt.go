package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"

	"github.com/pgfeed/pgfeed/internal/lib/secrets"
	"github.com/pgfeed/pgfeed/reader"
)

const (
	// maxTokenBytes bounds what is decoded for a client that has yet to be known.
	maxTokenBytes = 256 << 10
	// clockSkew lets a token count that its issuer's clock has made valid a moment early. None outlives its "exp".
	clockSkew = 5 * time.Second
)

// A key from a JWKS is public, so it must never serve as a shared secret.
var publicKeyMethods = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519"}

// ed25519Method is EdDSA under the name that RFC 9864 gives it.
type ed25519Method struct{ jwt.SigningMethodEd25519 }

func (*ed25519Method) Alg() string { return "Ed25519" }

func init() {
	if jwt.GetSigningMethod("Ed25519") == nil {
		jwt.RegisterSigningMethod("Ed25519", func() jwt.SigningMethod { return &ed25519Method{} })
	}
}

// VerifierOptions say which signed tokens count.
type VerifierOptions struct {
	// Secrets sign with HS256, and the keys at JWKSURL in any other way.
	Secrets []string
	JWKSURL string
	// Issuer and Audience must be a token's, unless they are empty.
	Issuer, Audience string
	Logger           *slog.Logger
}

// Verifier checks JSON Web Tokens.
type Verifier struct {
	parser  *jwt.Parser
	secrets jwt.VerificationKeySet
	// published is nil without a JWKS.
	published keyfunc.Keyfunc
}

// NewVerifier returns nil if there are neither secrets nor a URL. It keeps the URL's keys fresh until ctx ends.
func NewVerifier(ctx context.Context, options VerifierOptions) (_ *Verifier, err error) {
	switch isOff := len(options.Secrets) == 0 && options.JWKSURL == ""; {
	case isOff && options.Issuer+options.Audience != "":
		return nil, errors.New("--jwt-issuer and --jwt-audience need --jwt-secret or --jwks-url")
	case isOff:
		return nil, nil
	}

	v, methods := &Verifier{}, []string{}
	for _, secret := range options.Secrets {
		if err := secrets.CheckSigningKey(secret); err != nil {
			return nil, fmt.Errorf("--jwt-secret: %w", err)
		}
		v.secrets.Keys, methods = append(v.secrets.Keys, []byte(secret)), []string{jwt.SigningMethodHS256.Name}
	}
	if options.JWKSURL != "" {
		v.published, err = followKeys(ctx, options.JWKSURL, options.Logger)
		methods = append(methods, publicKeyMethods...)
	}
	checks := []jwt.ParserOption{
		jwt.WithValidMethods(methods), jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew), jwt.WithJSONNumber(), jwt.WithIssuer(options.Issuer),
	}
	if options.Audience != "" {
		checks = append(checks, jwt.WithAudience(options.Audience))
	}
	v.parser = jwt.NewParser(checks...)
	return v, err
}

// lacksKeys reports whether no token at all could be verified now.
func (v *Verifier) lacksKeys(ctx context.Context) bool {
	if len(v.secrets.Keys) > 0 {
		return false
	}
	keys, _ := v.published.Storage().KeyReadAll(ctx)
	return len(keys) == 0
}

func (v *Verifier) verify(ctx context.Context, token string) (*Bearer, error) {
	if len(token) > maxTokenBytes {
		return nil, unauthorized("it is over the limit of 256 KiB")
	}
	claims := jwt.MapClaims{}
	_, err := v.parser.ParseWithClaims(token, claims, func(parsed *jwt.Token) (any, error) {
		if parsed.Method == jwt.SigningMethodHS256 {
			return v.secrets, nil
		}
		// A client that leaves must not cut short a fetch of the keys that others wait for.
		return v.published.KeyfuncCtx(context.WithoutCancel(ctx))(parsed)
	})
	if err != nil {
		return nil, explain(err)
	}

	expiry, _ := claims.GetExpirationTime() // The parser has required it.
	bearer := &Bearer{expiresAt: expiry.Time}
	// Some issuers give a user's id as a number.
	if subject := claims["sub"]; subject != nil {
		bearer.subject = fmt.Sprintf("%.256s", fmt.Sprint(subject))
	}
	if bearer.HasExpired() {
		return nil, ErrExpired
	}
	grants, hasGrants := claims["pgfeed"]
	if !hasGrants {
		object, _ := json.Marshal(claims) // They have come from JSON.
		bearer.claims = string(object)
	}
	if bearer.grants, err = parseGrants(grants); err != nil {
		return nil, err
	}
	return bearer, nil
}

// causes are in the order in which a token is best mended. The library's own words might repeat a part of it.
var causes = []struct{ found, told error }{
	{jwt.ErrTokenMalformed, errWrongToken},
	{jwt.ErrTokenUnverifiable, unauthorized("its algorithm or its key is not one of this server's")},
	{jwt.ErrTokenSignatureInvalid, unauthorized("its signature or its algorithm is wrong")},
	{jwt.ErrTokenRequiredClaimMissing, unauthorized("it needs exp, and iss and aud if the server checks them")},
	{jwt.ErrTokenInvalidIssuer, unauthorized("its iss is not --jwt-issuer")},
	{jwt.ErrTokenInvalidAudience, unauthorized("its aud is not --jwt-audience")},
	{jwt.ErrTokenNotValidYet, unauthorized("its nbf lies in the future")},
	{jwt.ErrTokenExpired, ErrExpired},
}

func explain(err error) error {
	if coded, ok := errors.AsType[*reader.Error](err); ok {
		return coded
	}
	for _, cause := range causes {
		if errors.Is(err, cause.found) {
			return cause.told
		}
	}
	return unauthorized("one of exp, nbf, iss and aud has the wrong type")
}
