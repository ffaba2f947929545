package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
	"github.com/pgfeed/pgfeed/reader"
)

// outlastLocks gives a lock as long as a server would before it calls that a stall.
func outlastLocks(ctx context.Context, attempt func() error) error {
	began, err := time.Now(), attempt()
	for pgcode.Is(err, pgcode.LockNotAvailable) && time.Since(began) < watchdog.Grace && ctx.Err() == nil {
		err = attempt()
	}
	if pgcode.Is(err, pgcode.LockNotAvailable) {
		return fmt.Errorf("another transaction holds a lock; find it in pg_locks and pg_stat_activity, and end it (%w)", err)
	}
	return err
}

// delivery does what a server does after a commit, since the status touches fewer tables.
func (p *Patient) delivery(ctx context.Context) finding {
	if sequencer, ok := p.Source.(driver.Sequencer); ok {
		err := outlastLocks(ctx, func() error {
			_, err := sequencer.Sequence(ctx)
			return err
		})
		if err != nil {
			return failure.because("changes cannot be numbered: %v", err)
		}
	}
	err := outlastLocks(ctx, func() error { return p.readOldest(ctx) })
	if err != nil && reader.Classify(err) == reader.LostPosition {
		err = nil // Pruning has just overtaken it.
	}
	return failure.unless(err, "events can be read")
}

func (p *Patient) readOldest(ctx context.Context) error {
	stream, err := p.Source.Open(driver.Query{Start: driver.Start{Kind: driver.Oldest}})
	if err != nil {
		return err
	}
	start, err := stream.Start(ctx)
	if err == nil {
		_, err = p.Source.Tail(false).Read(ctx, start.End, 1)
	}
	return err
}
