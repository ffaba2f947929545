package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/privileges"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/migrations"
)

func (p *Patient) queues(ctx context.Context) finding {
	// A role that may not read the format is told below what it lacks.
	if installed, err := schema.Of(migrations.Queues).Check(ctx, p.State); installed && err != nil {
		return failure.because("%s", err)
	}
	var (
		writable, hasAnyGrant bool
		lacking               string
	)
	err := p.State.QueryRow(ctx, `
		SELECT bool_and(has) AND NOT pg_is_in_recovery(), bool_or(has AND privilege <> 'SELECT'),
		       coalesce(string_agg(DISTINCT name, ', ') FILTER (WHERE NOT has), '')
		FROM unnest($1::text[]) name, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege,
		     has_table_privilege(name, privilege) has`, privileges.QueueTables).Scan(&writable, &hasAnyGrant, &lacking)
	var feeds []queue.Feed
	if err == nil {
		feeds, err = queue.Inspect(ctx, p.State, p.Source.Kind())
	}
	switch found := stalledQueues(feeds); {
	case found.verdict == failure:
		return found
	case hasAnyGrant && lacking != "":
		// A role that may write some of the tables is meant to keep queues.
		return failure.because("they cannot work; run `pgfeed grant ROLE`, or grant this role SELECT, INSERT, UPDATE and DELETE on %s", lacking)
	case err == nil && !writable || pgcode.Is(err, pgcode.NoSuchTable, pgcode.NoSuchSchema, pgcode.NoPrivilege):
		return warning.because("they cannot be kept here; to use --queue-token, run `pgfeed migrate` and `pgfeed grant ROLE`, or pass --state-url")
	case found.verdict == warning:
		return found
	}
	return failure.unless(err, "their tables are writable, and none is stalled")
}

// stalledQueues only warns of a feed without a server, since doctor is also run before one starts.
func stalledQueues(feeds []queue.Feed) finding {
	const mostNamed = 5
	var troubles, unserved []string
	for _, feed := range feeds {
		if !feed.Served {
			unserved = append(unserved, feed.Name)
		}
		for _, q := range feed.Queues {
			if q.Stalled && feed.Served {
				troubles = append(troubles, fmt.Sprintf("%s/%s is stalled: %s", feed.Name, q.ID, q.Error.Message))
			} else if q.Error != nil && !q.Stalled {
				troubles = append(troubles, fmt.Sprintf("%s/%s has ended: %s", feed.Name, q.ID, q.Error.Message))
			}
		}
	}
	if more := len(troubles) - mostNamed; more > 0 {
		troubles = append(troubles[:mostNamed], fmt.Sprintf("and %d more", more))
	}
	switch {
	case troubles != nil:
		return failure.because("%s", strings.Join(troubles, "; "))
	case unserved != nil:
		return warning.because("no server is running for the queues of %s, so they are not being filled", strings.Join(unserved, ", "))
	}
	return finding{verdict: fine}
}
