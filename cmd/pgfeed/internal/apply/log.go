package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

// Log describes the change log. A field that is zero leaves it as it is.
type Log struct {
	Tables         []Table
	Retain         time.Duration
	Capture        string
	CaptureOptions changelog.CaptureOptions
}

func (r *Run) alignLog(ctx context.Context) error {
	log := r.feed.Log
	if log == nil {
		return nil
	}
	retainer, capture, retention := r.feed.Source.(driver.Retainer), "triggers", time.Duration(0)
	if !r.isBare {
		status, err := r.feed.Source.Status(ctx)
		if err != nil {
			return err
		}
		capture = status.Capture
		if retention, err = retainer.Retention(ctx); err != nil {
			return err
		}
	}

	if log.Retain != 0 && log.Retain != retention {
		step := "keep changes for " + str2duration.String(log.Retain)
		if retention != 0 {
			step += " instead of " + str2duration.String(retention)
		}
		if err := r.Do(func() error { return retainer.Retain(ctx, log.Retain) }, step); err != nil {
			return err
		}
	}
	if log.Capture == "" || log.Capture == capture {
		return nil
	}
	move := changelog.CaptureByTriggers
	if log.Capture == "wal" {
		move = changelog.CaptureFromWAL
	}
	return r.Do(func() error { return move(ctx, r.feed.Pool, log.CaptureOptions) }, fmt.Sprintf("move the capture from %s to %s", capture, log.Capture))
}
