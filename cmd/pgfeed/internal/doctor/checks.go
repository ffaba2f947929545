package doctor

import (
	"context"
	"log/slog"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/listener"
)

// The checks that a source has of its own run between these two lists.
var (
	databaseChecks = []check{
		{name: "server", run: (*Patient).server, vital: true},
		{name: "pooler", run: (*Patient).pooler},
		{name: "standby", run: (*Patient).recovery},
		{name: "publications", run: (*Patient).publications},
		{name: "grants", run: (*Patient).grants},
		{name: "schema", run: (*Patient).schema, vital: true},
		{name: "trigger", run: (*Patient).trigger},
		{name: "notification", run: (*Patient).notification},
		{name: "wal", run: (*Patient).wal},
	}
	deliveryChecks = []check{
		{name: "delivery", run: (*Patient).delivery},
		{name: "retention", run: (*Patient).retention},
		{name: "lag", run: (*Patient).lag},
		{name: "queues", run: (*Patient).queues},
	}
)

// sourceChecks has the source examine itself, and returns checks that report what it found.
func (p *Patient) sourceChecks(ctx context.Context) (checks []check) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var findings []driver.Finding
	if examiner, ok := p.Source.(driver.Examiner); ok {
		findings = examiner.Examine(ctx)
	}
	if findings = append(findings, p.Rules.Examine(ctx, p.Source)...); p.Rules != nil && p.TrustsAnyIssuer {
		findings = append(findings, driver.Finding{
			Check: "access", IsWarning: true, Text: "the rules apply to any token that the keys at jwks-url have signed, also for another application; set jwt-issuer and jwt-audience",
		})
	}
	for _, found := range findings {
		checks = append(checks, check{name: found.Check, run: func(*Patient, context.Context) finding {
			if found.Err == nil && found.IsWarning {
				return warning.because("%s", found.Text)
			}
			return failure.unless(found.Err, "%s", found.Text)
		}})
	}
	return checks
}

func (p *Patient) grants(ctx context.Context) finding {
	if len(p.Source.Traits().Tables) == 0 {
		return fine.because("the source names no tables to check")
	}
	var lacking, role string
	err := p.Pool.QueryRow(ctx, `
		SELECT coalesce(string_agg(name, ', '), ''), quote_ident(current_user) FROM unnest($1::text[]) name
		WHERE NOT has_table_privilege(to_regclass(name), 'SELECT')`, p.Source.Traits().Tables).Scan(&lacking, &role)
	if lacking != "" {
		return failure.because("run GRANT SELECT ON %s TO %s, or `pgfeed grant ROLE` for all that a server needs", lacking, role)
	}
	return failure.unless(err, "no table of the source is closed to this role")
}

func (p *Patient) server(ctx context.Context) finding {
	const oldestVersion = 14
	var (
		version        int
		role, database string
	)
	err := p.Pool.QueryRow(ctx, `SELECT current_setting('server_version_num')::int / 10000, current_user, current_database(), pg_is_in_recovery()`).
		Scan(&version, &role, &database, &p.standby)
	if err == nil && version < oldestVersion {
		return warning.because("PostgreSQL %d is untested; upgrade to %d or later", version, oldestVersion)
	}
	return failure.unless(err, "PostgreSQL %d, database %q, role %q", version, database, role)
}

func (p *Patient) pooler(context.Context) finding {
	if p.Pooled {
		return warning.because("there is one, so each query is planned anew; connect directly for the lowest latency")
	}
	return fine.because("none")
}

func (p *Patient) recovery(context.Context) finding {
	_, writes := p.Source.(driver.Sequencer)
	switch {
	case !p.standby:
		return fine.because("no")
	case writes:
		return failure.because("this source writes to its database; connect to the primary, and pass this one as --history-url")
	}
	return warning.because("yes, so commits are noticed by polling; keep queues elsewhere with --state-url")
}

func (p *Patient) schema(ctx context.Context) (found finding) {
	err := outlastLocks(ctx, func() (err error) {
		p.status, err = p.Source.Status(ctx)
		return err
	})
	return failure.unless(err, "it can be read as the source %s", p.Source.Kind())
}

func (p *Patient) listens() bool {
	return p.Wake == listener.Notify || p.Wake == listener.Auto && !p.standby
}

func (p *Patient) trigger(ctx context.Context) finding {
	if !p.listens() {
		return fine.because("not needed")
	}
	_, err := p.Source.Channels(ctx)
	return failure.unless(err, "%s notifies on commit", p.Source.CommitTable())
}

// anyChannel lets the round trip be tried whether or not there is a trigger.
type anyChannel struct{ listener.Source }

func (anyChannel) Channels(context.Context) ([]string, error) { return nil, nil }

func (p *Patient) notification(ctx context.Context) finding {
	if !p.listens() {
		return fine.because("not needed")
	}
	heard, err := p.try(ctx, anyChannel{p.Source}, listener.Notify)
	if !heard && p.Pooled && p.Wake == listener.Auto && ctx.Err() == nil {
		return warning.because("none arrives through this pooler, so a server polls; connect directly or in session mode for the lowest latency")
	}
	if err == nil && !heard {
		return failure.because("a second connection could not be made; check max_connections and the role's limit")
	}
	return failure.unless(err, "one sent from another connection arrived")
}

func (p *Patient) wal(ctx context.Context) finding {
	if p.Wake != listener.WAL {
		var level string
		err := p.Pool.QueryRow(ctx, "SELECT current_setting('wal_level')").Scan(&level)
		return failure.unless(err, "wal_level is %s; pass --wake wal to check all that it needs", level)
	}
	heard, err := p.try(ctx, p.Source, listener.WAL)
	if err == nil && !heard {
		return warning.because("no slot was made in a second; end long transactions, and check max_replication_slots and pg_hba.conf")
	}
	return failure.unless(err, "a temporary slot follows the publication")
}

// try runs a real listener until it hears or gives up.
func (p *Patient) try(ctx context.Context, source listener.Source, mode listener.Mode) (heard bool, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	l, ended := listener.New(p.Pool, source, listener.Options{Mode: mode, Logger: slog.New(slog.DiscardHandler)}), make(chan error, 1)
	go func() { ended <- l.Run(ctx) }()
	select {
	case err := <-ended:
		return false, err
	case <-l.Decided():
		heard = l.Mode() == mode
		stop()
		return heard, <-ended
	}
}

func (p *Patient) retention(context.Context) finding {
	if p.status.Oldest > p.status.Head {
		return fine.because("there is no history yet, or all of it has been pruned")
	}
	return fine.because("%d to %d can be replayed; a client from before that gets history_unavailable", p.status.Oldest, p.status.Head)
}

func (p *Patient) lag(context.Context) finding {
	const worrying = time.Minute
	age := max(0, time.Since(p.status.HeadTime)).Round(100 * time.Millisecond)
	switch {
	case p.status.HeadTime.IsZero() && p.status.Head > 0:
		return fine.because("it is not known; for an indexer, give head_time in its file")
	case p.status.HeadTime.IsZero():
		return fine.because("nothing has been committed yet")
	case age > worrying && p.Source.Traits().Steady:
		return warning.because("the head is %s old; check that the writer runs and keeps up", age)
	}
	return fine.because("the head is %s old", age)
}
