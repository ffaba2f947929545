package main

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/secrets"
	"github.com/pgfeed/pgfeed/internal/params"
)

type tokenCommand struct {
	Grants      []string `arg:"" sep:"none" name:"grant" help:"Filters as in a query string, such as 'tables=orders&where.tenant_id=7'. For tables, add allow=history,old,context to open more than the present. An empty one allows everything."`
	TTL         duration `name:"ttl" default:"1h" help:"How long the token lasts."`
	Subject     string   `aliases:"sub" help:"Whose token it is, for the server's caps."`
	JWTSecret   []secret `name:"jwt-secret" sep:"none" required:"" placeholder:"SECRET" help:"The server's secret, or @FILE. Of several, the first signs."`
	JWTIssuer   string   `name:"jwt-issuer" placeholder:"ISS" help:"The token's iss."`
	JWTAudience string   `name:"jwt-audience" placeholder:"AUD" help:"The token's aud."`
}

func (c *tokenCommand) Run() error {
	var grants []params.Lists
	for _, typed := range c.Grants {
		grant, err := parseGrant(typed)
		if err != nil {
			return err
		}
		if len(grant) == 0 {
			fmt.Fprintln(os.Stderr, "pgfeed: a grant is empty, so this token allows everything")
		} else if len(grant) == 1 && grant["allow"] != nil {
			fmt.Fprintln(os.Stderr, "pgfeed: a grant has no filter, so this token opens every table")
		}
		grants = append(grants, grant)
	}
	keys, err := readKeys("--jwt-secret", c.JWTSecret)
	if err != nil {
		return err
	}
	if err := secrets.CheckSigningKey(keys[0]); err != nil {
		return fmt.Errorf("--jwt-secret: %w", err)
	}

	// The claim has whole seconds, and rounding down could make a short token expire at once.
	expiry := time.Now().Add(time.Duration(c.TTL) + time.Second - 1)
	claims := jwt.MapClaims{"exp": expiry.Unix(), "pgfeed": grants}
	for name, value := range map[string]string{"sub": c.Subject, "iss": c.JWTIssuer, "aud": c.JWTAudience} {
		if value != "" {
			claims[name] = value
		}
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(keys[0]))
	if err == nil {
		fmt.Println(token)
	}
	return err
}

var (
	// beforeQuery matches what comes with a query string that was copied from a stream's URL.
	beforeQuery = regexp.MustCompile(`^[^=?]*\?`)
	notFilter   = regexp.MustCompile(`^(?:cursor|from|generation|progress|limit|end_at|access_token|(?:start|after)_\w+)$`)
)

func parseGrant(typed string) (params.Lists, error) {
	query, err := url.ParseQuery(beforeQuery.ReplaceAllString(strings.TrimSpace(typed), ""))
	if err != nil {
		return nil, fmt.Errorf("a grant is not a query string: %w", err)
	}
	names := slices.Sorted(maps.Keys(query))
	if query.Has("include") {
		return nil, errors.New("include is not a filter; to let a subscription include old or context, write allow=old,context")
	}
	if i := slices.IndexFunc(names, notFilter.MatchString); i >= 0 {
		return nil, fmt.Errorf("%s is not a filter, and a grant has only filters; leave it to the subscription", names[i])
	}
	grant, err := params.Values(query).Lists(names...)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if len(grant[name]) == 0 {
			return nil, params.EmptyList(name)
		}
	}
	if _, err := driver.ParseAllowance(grant[driver.NameAllow]); err != nil {
		return nil, err
	}
	return grant, nil
}
