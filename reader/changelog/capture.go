package changelog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader"
)

// CaptureOptions are the choices of [CaptureFromWAL] and [CaptureByTriggers].
type CaptureOptions struct {
	// AllowUnboundedWAL lets a slot be made although max_slot_wal_keep_size does not limit the WAL that it may hold.
	AllowUnboundedWAL bool
	// SlotConfig is as in [Options].
	SlotConfig *pgxpool.Config
}

// CaptureFromWAL moves the database's tracked tables from their triggers to logical replication, while they are written and served.
// The role must have REPLICATION, and be the one that ran the migrations. If it is interrupted, nothing is lost, and it can be repeated.
func CaptureFromWAL(ctx context.Context, pool *pgxpool.Pool, options CaptureOptions) error {
	s := newSource(pool, Options{SlotConfig: options.SlotConfig, Logger: slog.New(slog.DiscardHandler)})
	return s.explainSwitch(ctx, "the WAL", s.moveToWAL(ctx, options))
}

func (s *source) moveToWAL(ctx context.Context, options CaptureOptions) error {
	p, state, err := s.capture.Probe(ctx)
	switch {
	case err != nil:
		return err
	case p.WALLevel != "logical":
		return fmt.Errorf("wal_level is %s; run ALTER SYSTEM SET wal_level = logical and restart Postgres", p.WALLevel)
	case state.Slot == nil && p.LimitBytes < 0 && !options.AllowUnboundedWAL:
		return errors.New("max_slot_wal_keep_size is unlimited, so the slot would fill the disk if no server ran; " +
			"run ALTER SYSTEM SET max_slot_wal_keep_size = '10GB' and SELECT pg_reload_conf(), or pass --allow-unbounded-wal")
	}
	if err := s.capture.Begin(ctx); err != nil {
		return err
	}
	// The inbox may have a backlog of any length.
	for !s.log.Known().Slot.IsRead() {
		if s.log.Known().Slot == nil {
			return errors.New("another migrate has asked for triggers meanwhile")
		}
		if _, err := s.capture.Step(ctx, true); err != nil && !pgcode.Is(err, pgcode.LockNotAvailable) {
			return err
		}
	}
	if _, err := manage(ctx, s.pool, "publish", "SELECT '' FROM pgfeed.publish()"); err != nil {
		return err
	}
	return s.applyCapture(ctx)
}

// CaptureByTriggers undoes [CaptureFromWAL] in the same way, and drops the slot. It reads what the slot still has, unless a server does.
func CaptureByTriggers(ctx context.Context, pool *pgxpool.Pool, options CaptureOptions) error {
	s := newSource(pool, Options{SlotConfig: options.SlotConfig, Logger: slog.New(slog.DiscardHandler)})
	return s.explainSwitch(ctx, "triggers", s.moveToTriggers(ctx))
}

func (s *source) moveToTriggers(ctx context.Context) error {
	if err := s.capture.BeginLeaving(ctx); err != nil {
		return err
	}
	if err := s.applyCapture(ctx); err != nil {
		return err
	}
	err := s.whileReading(ctx, func() error { return s.leaveSlot(ctx) })
	if err == nil {
		err = s.capture.Drop(ctx)
	}
	if err == nil {
		_, err = manage(ctx, s.pool, "unpublish", "SELECT '' FROM pgfeed.lock_log(), pgfeed.unpublish() WHERE pgfeed.slot_place() IS NULL")
	}
	return err
}

// leaveSlot takes as long as the slot's backlog does.
func (s *source) leaveSlot(ctx context.Context) error {
	for isSettled := false; ; {
		if hasLeft, err := s.capture.Leave(ctx, isSettled); hasLeft || err != nil {
			return err
		}
		for began := time.Now(); ; {
			progress, err := s.capture.Step(ctx, true)
			if err != nil && !pgcode.Is(err, pgcode.LockNotAvailable) {
				// The slot may have been lost meanwhile.
				if hasLeft, _ := s.capture.Leave(ctx, false); hasLeft {
					return nil
				}
				return err
			}
			if isSettled = progress.SettledAt.After(began); isSettled {
				break
			}
		}
	}
}

// whileReading reads the slot during some work, if there is one and no server does.
func (s *source) whileReading(ctx context.Context, work func() error) error {
	reading, stop := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error { s.Stream(reading, func() {}); return nil })
	defer group.Wait() //nolint:errcheck // It has no error.
	defer stop()
	return work()
}

// applyCapture gives each table a transaction to itself, since that takes its lock.
func (s *source) applyCapture(ctx context.Context) error {
	rows, _ := s.pool.Query(ctx, "SELECT name FROM pgfeed.tracked WHERE relation IS NOT NULL ORDER BY name") // The rows have the error too.
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, name := range names {
		if err == nil {
			_, err = manage(ctx, s.pool, name, "SELECT pgfeed.apply_capture($1)", name)
		}
	}
	return err
}

func (s *source) explainSwitch(ctx context.Context, to string, err error) error {
	coded, isCoded := errors.AsType[*reader.Error](err)
	switch {
	case err == nil:
		return nil
	case isCoded:
		err = errors.New(coded.Message)
	case pgcode.Is(err, pgcode.NoPrivilege):
		err = fmt.Errorf("%s; run this as the role that installed pgfeed, which needs REPLICATION and CREATE on the database", pgcode.Message(err))
	case pgcode.Is(err, pgcode.OutOfResources):
		err = fmt.Errorf("%w; raise max_replication_slots if all slots are in use", err)
	default:
		err = s.explain(ctx, err)
	}
	return fmt.Errorf("switch to %s: %w", to, err)
}

// Stream implements [driver.Streamer].
func (s *source) Stream(ctx context.Context, appended func()) { s.capture.Run(ctx, appended) }
