package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/reader"
)

// gate is what every request passes before its route.
type gate struct {
	origins      access.Origins
	checkHost    bool
	consoleFiles string
	proxies      access.Proxies
	pace         access.Pace
	tokens       access.Tokens
	next         http.Handler
}

// newGate returns one without its next. It follows a set of keys until life ends.
func newGate(life context.Context, address net.Addr, traits reader.Traits, options Options) (*gate, error) {
	if !namePattern.MatchString(options.Name) {
		return nil, fmt.Errorf("the name %q is not one path segment of letters, digits, dots, dashes and underscores", options.Name)
	}
	signed, err := access.NewVerifier(life, access.VerifierOptions{
		Secrets: options.JWTSecrets, JWKSURL: options.JWKSURL, Issuer: options.JWTIssuer, Audience: options.JWTAudience, Logger: options.Logger,
	})
	if err != nil {
		return nil, err
	}
	tokens := access.NewTokens(options.Tokens).OrSigned(signed)
	private, open := !traits.Public, tokens.AreOptional()
	switch {
	case private && open && !options.Public:
		return nil, errors.New("this source serves an application's own rows; set --token, --jwt-secret or --jwks-url, or --public to serve them to anyone who connects")
	case !open && options.Public:
		return nil, errors.New("--public contradicts --token, --jwt-secret and --jwks-url; leave it out, or all of those")
	case slices.ContainsFunc(slices.Concat(options.Tokens, options.QueueTokens), isUnusableToken):
		return nil, errors.New("a token is empty or has white space in it")
	}
	if options.AllowOrigins == nil && !private {
		options.AllowOrigins = []string{access.AnyOrigin}
	}
	origins, err := access.NewOrigins(options.AllowOrigins)
	if err != nil {
		return nil, err
	}
	proxies, err := access.NewProxies(options.TrustedProxies)
	tcp, _ := address.(*net.TCPAddr)
	return &gate{
		origins: origins, tokens: tokens, checkHost: private && open && tcp != nil && tcp.IP.IsLoopback(),
		proxies: proxies, pace: access.Pace{PerSecond: options.MaxRequestsPerAddress}, consoleFiles: "/" + options.Name + "/console/",
	}, err
}

func isUnusableToken(token string) bool {
	token = strings.TrimSpace(token)
	return token == "" || strings.ContainsFunc(token, unicode.IsSpace)
}

// cappedVisitor names whose connection it is, or returns "" if no cap applies to its address.
func (g *gate) cappedVisitor(conn net.Conn) string {
	if g.pace.PerSecond == 0 || g.proxies.Has(conn.RemoteAddr().String()) {
		return ""
	}
	return access.Visitor(conn.RemoteAddr().String())
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	allow, err := g.origins.Check(r)
	if err == nil && g.checkHost {
		err = g.origins.CheckLocalHost(r)
	}
	if allow != "" {
		header.Set("Access-Control-Allow-Origin", allow)
		header.Set("Access-Control-Expose-Headers", "Location, Retry-After")
	}

	visitor := g.proxies.VisitorOf(r)
	ctx := g.tokens.Identify(fanout.WithVisitor(r.Context(), visitor), r)
	visitor = cmp.Or(access.BearerOf(ctx).Visitor(), visitor)
	isConsoleFile := strings.HasPrefix(r.URL.Path, g.consoleFiles) && path.Ext(r.URL.Path) != ""
	// These cost the database nothing, and one visit to the console asks for many.
	if err == nil && r.URL.Path != "/healthz" && !isConsoleFile {
		err = g.pace.Allow(visitor)
	}

	switch {
	case wire.HasEnded(r):
		// This status tells an EventSource to stop reconnecting.
		w.WriteHeader(http.StatusNoContent)
	case err != nil:
		refuseAnyClient(w, r, err)
	case r.Method == http.MethodOptions:
		header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
		header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Last-Event-ID, Cache-Control")
		w.WriteHeader(http.StatusNoContent)
	default:
		g.next.ServeHTTP(w, r.WithContext(ctx))
	}
}

// refuseAnyClient lets an EventSource read the error too.
func refuseAnyClient(w http.ResponseWriter, r *http.Request, err error) {
	if strings.Contains(r.Header.Get("Accept"), "text/event-stream") {
		wire.RefuseEvents(w, r, err)
	} else {
		wire.Refuse(w, r, err)
	}
}
