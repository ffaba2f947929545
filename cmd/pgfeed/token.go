package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/golang-jwt/jwt/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/secrets"
	"github.com/pgfeed/pgfeed/internal/params"
)

type tokenCommand struct {
	configFlag
	Grants      []string `arg:"" optional:"" sep:"none" name:"grant" help:"Filters as in a query string, such as 'tables=orders&where.tenant_id=7'. For tables, add allow=history,old,context to open more than the present. An empty one allows everything. Without any, the server's access rules apply."`
	TTL         duration `name:"ttl" default:"1h" help:"How long the token lasts."`
	Subject     string   `aliases:"sub" help:"Whose token it is, for the server's caps and its access rules."`
	Claims      secret   `placeholder:"JSON" env:"-" help:"More claims, as a JSON object or as a token that has them, or @FILE."`
	Explain     bool     `env:"-" help:"Sign nothing, and show what the access rules in --config give the claims."`
	Feed        string   `placeholder:"NAME" env:"-" help:"The feed in --config, if it has several."`
	JWTSecret   []secret `name:"jwt-secret" sep:"none" placeholder:"SECRET" help:"The server's secret, or @FILE. Of several, the first signs. By default it is that of the feed in --config."`
	JWTIssuer   string   `name:"jwt-issuer" placeholder:"ISS" help:"The token's iss."`
	JWTAudience string   `name:"jwt-audience" placeholder:"AUD" help:"The token's aud."`
}

func (c *tokenCommand) Run(ctx context.Context, command *kong.Context) error {
	claims, err := c.readClaims()
	if err != nil {
		return err
	}
	if c.Explain {
		return c.explain(ctx, command, claims)
	}
	if c.JWTSecret == nil && c.Config != "" {
		feeds, err := c.feeds(command, false)
		if err != nil {
			return err
		}
		if len(feeds) > 1 {
			return errors.New("the file has several feeds; choose one with --feed")
		}
		access := feeds[0].Access
		c.JWTSecret, c.JWTIssuer, c.JWTAudience = access.JWTSecret, access.JWTIssuer, access.JWTAudience
	}
	return c.sign(claims)
}

// feeds returns the one that is named, or else all.
func (c *tokenCommand) feeds(command *kong.Context, isForDatabase bool) ([]*feedConfig, error) {
	feeds, err := readConfig(c.Config, command, isForDatabase)
	if feeds = slices.DeleteFunc(feeds, func(feed *feedConfig) bool { return c.Feed != "" && feed.name() != c.Feed }); err == nil && len(feeds) == 0 {
		err = fmt.Errorf("the file has no feed %.64q", c.Feed)
	}
	return feeds, err
}

// readClaims does not check a token's signature.
func (c *tokenCommand) readClaims() (claims jwt.MapClaims, err error) {
	// Whoever has a token or its claims at hand will paste that where a grant goes.
	if c.Explain && c.Claims == "" && len(c.Grants) == 1 {
		c.Claims, c.Grants = secret(c.Grants[0]), nil
	}
	const mostBytes = 256 << 10
	text := strings.TrimSpace(string(c.Claims))
	if path, isInFile := strings.CutPrefix(text, "@"); isInFile {
		if text, err = readFile(path, mostBytes); err != nil {
			return nil, fmt.Errorf("--claims: %w", err)
		}
	}
	claims = jwt.MapClaims{}
	if strings.HasPrefix(text, "{") {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&claims); err != nil {
			return nil, fmt.Errorf("--claims is not JSON: %w", err)
		}
	} else if _, _, err := jwt.NewParser(jwt.WithJSONNumber()).ParseUnverified(strings.TrimPrefix(text, "Bearer "), claims); text != "" && err != nil {
		return nil, errors.New(`--claims is neither a JSON object, such as {"sub":"u1"}, nor a token`)
	}
	if c.Subject != "" {
		claims["sub"] = c.Subject
	}
	return claims, nil
}

func (c *tokenCommand) sign(claims jwt.MapClaims) error {
	switch {
	case c.Grants == nil && len(claims) == 0:
		return errors.New("give a grant, such as 'tables=orders&where.tenant_id=7'; for a server with access rules, --subject or --claims is enough")
	case c.JWTSecret == nil:
		return errors.New("--jwt-secret is needed, or --config with a feed that has one")
	}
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
	if claims["exp"] = expiry.Unix(); grants != nil {
		claims["pgfeed"] = grants
	}
	for name, value := range map[string]string{"iss": c.JWTIssuer, "aud": c.JWTAudience} {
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
