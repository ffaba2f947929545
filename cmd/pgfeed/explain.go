package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/golang-jwt/jwt/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/internal/rules"
)

// explain prints what the access rules give some claims at present.
func (c *tokenCommand) explain(ctx context.Context, command *kong.Context, claims jwt.MapClaims) error {
	if _, hasGrants := claims["pgfeed"]; hasGrants || c.Grants != nil {
		return errors.New("access rules do not apply to a token with the claim pgfeed, which sees just what its grants say")
	}
	if c.Config == "" {
		return errors.New("--explain needs --config, the file that has the access rules")
	}
	feeds, err := c.feeds(command, true)
	if err != nil {
		return err
	}
	object, _ := json.Marshal(claims) // They have come from JSON.
	var failures error
	for _, feed := range feeds {
		if feed.rules == nil {
			fmt.Printf("%s: nothing, since it has no access rules\n", feed.name())
			continue
		}
		failures = errors.Join(failures, feed.blame(feed.explain(ctx, string(object)), true))
	}
	return failures
}

func (c *feedConfig) explain(ctx context.Context, claims string) error {
	kind, err := c.kind()
	if err != nil {
		return err
	}
	return c.withPool(ctx, func(pool *pgxpool.Pool) error {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(c.Limits.QueryTimeout))
		defer cancel()
		decision, err := c.rules.Decide(ctx, kind.source(pool, c.sourceFlags, &serveFlags{}), claims, nil, time.Now())
		if err != nil {
			return err
		}
		for _, g := range decision.Grants {
			fmt.Printf("%s: %s, by rule %d\n%s", c.name(), g.Table, g.Rule, describeGrant(g))
		}
		for _, table := range decision.Denied {
			fmt.Printf("%s: %s is forbidden, since none of its rules holds\n", c.name(), table)
		}
		for _, query := range decision.Subqueries {
			fmt.Printf("%s: this changes with %s\n", c.name(), query)
		}
		if decision.Grants != nil {
			_, err = decision.Narrow(ctx, driver.Query{})
		} else if decision.Denied == nil {
			err = errors.New("no rule is for a tracked table; run `pgfeed apply`")
		}
		return err
	})
}

func describeGrant(g rules.Grant) string {
	lists := g.Filter.Lists()
	rows := cmp.Or(strings.Join(lists[params.NameCondition], ""), "all")
	if rows == "FALSE" {
		rows = "none"
	}
	var allowed []string
	for word, isAllowed := range map[string]bool{"history": g.History, "old": g.Old, "context": g.Context} {
		if isAllowed {
			allowed = append(allowed, word)
		}
	}
	return fmt.Sprintf("  rows:    %s\n  columns: %s\n  allow:   %s\n",
		rows, cmp.Or(strings.Join(lists[filter.NameColumns], ", "), "all"), cmp.Or(strings.Join(filter.Sorted(allowed), ", "), "only the present"))
}
