package access

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/reader"
)

const (
	// keyRefreshInterval is how long a key that was withdrawn may still count.
	keyRefreshInterval = time.Minute
	// Anybody can show a token with an unknown key, so those cause a fetch only this often.
	unknownKeyInterval = time.Second
	keyFetchTimeout    = 5 * time.Second
	maxKeySetBytes     = 1 << 20
)

var errKeysUnavailable = &reader.Error{
	Code: reader.CodeUnavailable, Retry: true, Message: "the token's key is not known, and the keys at --jwks-url cannot be fetched now; try again",
}

// followKeys fetches a JWKS, and again until ctx ends. While that fails, the last keys count.
func followKeys(ctx context.Context, address string, logger *slog.Logger) (keyfunc.Keyfunc, error) {
	if parsed, err := url.ParseRequestURI(address); err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, errors.New("--jwks-url must look like https://host/.well-known/jwks.json")
	}
	fetched := &fetchedKeys{Storage: jwkset.NewMemoryStorage(), logger: logger}
	remote, err := jwkset.NewStorageFromHTTP(address, jwkset.HTTPClientStorageOptions{
		Ctx: ctx, Storage: fetched, Client: &http.Client{Transport: &keySetTransport{logger: logger}, Timeout: keyFetchTimeout},
		RefreshInterval: keyRefreshInterval, NoErrorReturnFirstHTTPReq: true, RefreshErrorHandler: fetched.noteFailure,
	})
	if err != nil {
		return nil, err
	}
	refreshing, err := jwkset.NewHTTPClient(jwkset.HTTPClientOptions{
		HTTPURLs:          map[string]jwkset.Storage{address: remote},
		RefreshUnknownKID: rate.NewLimiter(rate.Every(unknownKeyInterval), 1), RateLimitWaitMax: keyFetchTimeout,
	})
	if err != nil {
		return nil, err
	}
	return keyfunc.New(keyfunc.Options{Ctx: ctx, Storage: keyLookup{refreshing, fetched}})
}

// fetchedKeys holds the keys, and knows whether the last fetch has failed.
type fetchedKeys struct {
	jwkset.Storage
	logger    *slog.Logger
	isFailing atomic.Bool
}

func (k *fetchedKeys) KeyReplaceAll(ctx context.Context, keys []jwkset.JWK) error {
	if wasFailing := k.isFailing.Swap(false); wasFailing {
		k.logger.Info("the keys at --jwks-url can be fetched again")
	}
	return k.Storage.KeyReplaceAll(ctx, keys)
}

func (k *fetchedKeys) noteFailure(_ context.Context, err error) {
	// The URL may have a secret in it.
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if wasFailing := k.isFailing.Swap(true); !wasFailing {
		k.logger.Warn("the keys at --jwks-url cannot be fetched; those that are known still count", "error", err)
	}
}

// keyLookup tells a key that the issuer does not have from one that could not be asked for, whose bearer should try again.
type keyLookup struct {
	jwkset.Storage
	fetched *fetchedKeys
}

func (l keyLookup) KeyRead(ctx context.Context, id string) (jwkset.JWK, error) {
	key, err := l.Storage.KeyRead(ctx, id)
	if err != nil && (l.fetched.isFailing.Load() || !errors.Is(err, jwkset.ErrKeyNotFound)) {
		err = errKeysUnavailable
	}
	return key, err
}

// KeyReadAll serves a token that names no key.
func (l keyLookup) KeyReadAll(ctx context.Context) ([]jwkset.JWK, error) {
	keys, err := l.Storage.KeyReadAll(ctx)
	if len(keys) == 0 && l.fetched.isFailing.Load() {
		err = errKeysUnavailable
	}
	return keys, err
}
