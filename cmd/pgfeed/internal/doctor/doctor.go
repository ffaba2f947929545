// Package doctor examines a database for what pgfeed needs, and says how to mend what it lacks.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/rules"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/reader"
)

// Patient is a database, and how it is to be served.
type Patient struct {
	Pool *pgxpool.Pool
	// State is where the queues are kept.
	State  *pgxpool.Pool
	Source driver.Source
	Wake   listener.Mode
	Pooled bool
	// Differences counts what `pgfeed apply` would do. It is nil without a file.
	Differences func(context.Context) (int, error)
	Rules       *rules.Rules
	// TrustsAnyIssuer says that a token counts whoever has had the published keys sign it.
	TrustsAnyIssuer bool

	standby bool
	status  reader.Status
}

type verdict string

const (
	fine    verdict = "ok"
	warning verdict = "warn"
	failure verdict = "FAIL"
)

// finding is the outcome of one check, with the remedy if it needs one.
type finding struct {
	verdict verdict
	text    string
}

func (v verdict) because(format string, args ...any) finding {
	return finding{v, fmt.Sprintf(format, args...)}
}

// unless reports an error in the words that a server would use, or else that all is well.
func (v verdict) unless(err error, format string, args ...any) finding {
	if coded, ok := errors.AsType[*reader.Error](err); ok {
		return finding{v, coded.Message}
	}
	if err != nil {
		return finding{v, err.Error()}
	}
	return fine.because(format, args...)
}

type check struct {
	name string
	run  func(*Patient, context.Context) finding
	// vital says that the later checks mean nothing if this one fails.
	vital bool
}

const checkTimeout = 20 * time.Second

// Examine prints a line for each check, and fails if one of them does.
func Examine(ctx context.Context, out io.Writer, p *Patient) error {
	r := report{out: out}
	if r.run(ctx, p, databaseChecks) && r.run(ctx, p, p.sourceChecks(ctx)) {
		r.run(ctx, p, deliveryChecks)
	}
	if p.Differences != nil {
		r.run(ctx, p, []check{{name: "file", run: (*Patient).file}})
	}
	if r.err == nil && r.failures > 0 {
		return fmt.Errorf("%d of the checks failed", r.failures)
	}
	return r.err
}

type report struct {
	out      io.Writer
	failures int
	err      error
}

// run reports whether further checks are worthwhile.
func (r *report) run(ctx context.Context, p *Patient, checks []check) bool {
	for _, c := range checks {
		bounded, cancel := context.WithTimeout(ctx, checkTimeout)
		found := c.run(p, bounded)
		cancel()
		_, r.err = fmt.Fprintf(r.out, "%-4s  %-13s  %s\n", found.verdict, c.name, found.text)
		if found.verdict == failure {
			r.failures++
		}
		if r.err != nil || found.verdict == failure && c.vital {
			return false
		}
	}
	return true
}

func (p *Patient) file(ctx context.Context) finding {
	differences, err := p.Differences(ctx)
	if differences > 0 {
		return failure.because("the database differs from it; `pgfeed apply --check` says how, and `pgfeed apply` mends that")
	}
	return failure.unless(err, "the database matches it")
}
