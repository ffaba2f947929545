package wal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/ddl"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/inbox"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Each part of a switch is one append, so any instance can go on after any part.
//
//	To the WAL  A slot is made, and the log is joining it. A round of the inbox takes what committed before the slot. Then the slot is read, and tables move to it.
//	Back        The log is leaving, and tables get their triggers. The slot is read beyond that. Then the inbox is the capture, and the slot is dropped.
//
// A slot that is lost is joined anew, after a loss of its tables.

// edit appends a segment without changes, in which change may add losses. That returns the slot's new place, which may be nil, or an error.
func (c *Capture) edit(ctx context.Context, change func(*store.State, *store.Writer) (*store.Slot, error)) error {
	for {
		state, err := c.log.Recent(ctx, 0)
		if err != nil {
			return err
		}
		w := c.log.NewWriter(state, 0)
		slot, err := change(state, w)
		if err != nil {
			return err
		}
		after := map[string]any{}
		if !state.Slot.IsRead() && !slot.IsRead() && len(state.Place) > 0 {
			// The inbox goes on where it was.
			var earlier map[string]json.RawMessage
			if err := json.Unmarshal(state.Place, &earlier); err != nil {
				return err
			}
			for name, value := range earlier {
				after[name] = value
			}
		}
		if delete(after, "slot"); slot != nil {
			slot.StoredAt, after["slot"] = state.Now(), slot
		}
		if isAppended, err := w.Append(ctx, after, store.Consumed{}); isAppended || err != nil && !pgcode.Is(err, pgcode.LockNotAvailable) {
			return err
		}
	}
}

// lose adds a loss of each table that may have changes in the WAL which the log lacks.
func (c *Capture) lose(ctx context.Context, state *store.State, w *store.Writer, reason string) error {
	var tables []string
	if _, err := c.log.Do(ctx, store.Call{Action: "wal_tables", Result: &tables}); err != nil {
		return err
	}
	for _, table := range tables {
		w.Lose(table, reason)
	}
	if !inbox.IsOpen(state) {
		w.Commit()
	}
	return nil
}

// Begin makes a slot for the log to join, unless it has a sound one. It then takes back any leaving.
func (c *Capture) Begin(ctx context.Context) error {
	if err := c.setLeaving(ctx, false); err != nil {
		return err
	}
	return ddl.Retry(ctx, func() error { return c.makeSlot(ctx, true, breakage{}) })
}

// renew replaces a slot that is at fault, or that is broken. Another instance may be at it already.
func (c *Capture) renew(ctx context.Context, broken breakage) error {
	if err := c.makeSlot(ctx, false, broken); !pgcode.Is(err, pgcode.LockNotAvailable) {
		return err
	}
	return nil
}

// slotLockSQL lets one session at a time make or drop the slot. It is "pgfeed", 6.
const slotLockSQL = `SET LOCAL lock_timeout = '100ms'; SET LOCAL idle_in_transaction_session_timeout = '10s'; SELECT pg_advisory_xact_lock(8099555029236973574);`

// alone runs work in a transaction that has the slot's lock, as the role that may use slots.
func (c *Capture) alone(ctx context.Context, work func(pgx.Tx) error) error {
	conn, err := pgtx.Connect(ctx, c.Config())
	if err != nil {
		return err
	}
	defer pgtx.Close(conn.PgConn())
	if err := c.checkDirect(ctx, conn.PgConn()); err != nil {
		return err
	}
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL READ COMMITTED; " + slotLockSQL}, work)
}

// dropSQL has the lock's own error for a slot that is still read, so that it is tried again.
const dropSQL = `DO $$ BEGIN PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = %s;
	EXCEPTION WHEN object_in_use THEN RAISE lock_not_available USING MESSAGE = SQLERRM; END $$`

func drop(ctx context.Context, tx pgx.Tx, p Probe) error {
	// The name is pgfeed_ and a number.
	_, err := tx.Exec(ctx, fmt.Sprintf(dropSQL, "'"+p.Name+"'"))
	return err
}

func (c *Capture) makeSlot(ctx context.Context, isAsked bool, broken breakage) error {
	ctx, cancel := context.WithTimeout(ctx, 2*ddl.Patience)
	defer cancel()
	isTouched := false
	err := c.alone(ctx, func(tx pgx.Tx) error {
		p, state, err := c.Probe(ctx)
		if err != nil || state.Slot == nil && !isAsked {
			return err
		}
		reason := "it was restored without its log"
		if state.Slot != nil {
			if reason = p.Fault(state.Slot); reason == "" && broken.error != nil && broken.after == state.Slot.LSN {
				reason = "the replication slot could not send a transaction; see the server's log"
			}
		}
		switch {
		case reason == "":
			return nil
		case state.Slot != nil && state.Slot.IsLeaving:
			return pgread.Blocked("%s; run `pgfeed migrate --source table --capture triggers` again", reason)
		case p.WALLevel != "logical":
			return pgread.Blocked("wal_level is %s; run ALTER SYSTEM SET wal_level = logical and restart Postgres, or run `pgfeed migrate --source table --capture triggers`", p.WALLevel)
		}
		c.fail(pgread.Blocked(BeingMade+", because %s", reason))
		// A slot cannot use a publication that is newer than itself.
		if _, err := c.log.Do(ctx, store.Call{Action: "publish"}); err != nil {
			return err
		}
		if p, _, err = c.Probe(ctx); err != nil {
			return err
		}
		if err := drop(ctx, tx, p); err != nil {
			return err
		}
		isTouched = true
		slot, err := c.create(ctx, tx, p)
		if err != nil {
			return err
		}
		return c.edit(ctx, func(now *store.State, w *store.Writer) (*store.Slot, error) {
			if (now.Slot == nil) != (state.Slot == nil) {
				return nil, errOvertaken
			}
			if now.Slot != nil {
				slot.IsLeaving, slot.Monetary = now.Slot.IsLeaving, now.Slot.Monetary
			}
			return &slot, c.lose(ctx, now, w, reason)
		})
	})
	if err != nil && isTouched {
		// Nobody would read it, and it would hold WAL for good.
		cleaning, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = c.Drop(cleaning)
	}
	return err
}

// createSQL ends with its client, where Postgres can tell. From version 17, a standby can keep a copy of the slot.
var createSQL = fmt.Sprintf(`SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = %d;
	SELECT set_config('client_connection_check_interval', '500', true) WHERE version() !~* 'visual|mingw|msvc'`, ddl.Patience.Milliseconds())

func (c *Capture) create(ctx context.Context, tx pgx.Tx, p Probe) (slot store.Slot, err error) {
	slot = store.Slot{Stamp: p.Stamp, IsJoining: true}
	var version int
	if _, err := tx.Exec(ctx, createSQL); err != nil {
		return slot, err
	}
	if err := tx.QueryRow(ctx, "SELECT current_setting('server_version_num')::int, current_setting('lc_monetary')").Scan(&version, &slot.Monetary); err != nil {
		return slot, err
	}
	failover := ""
	if version >= 170000 {
		failover = ", failover => true"
	}
	err = tx.QueryRow(ctx, "SELECT (lsn - '0/0')::bigint FROM pg_create_logical_replication_slot($1, 'pgoutput'"+failover+")", p.Name).Scan(&slot.LSN)
	if pgcode.Is(err, pgcode.Cancelled) {
		err = errOpenTransaction
	}
	// A commit from just before the slot may not be visible yet, and the round of the inbox must not miss it.
	var next string
	if err == nil {
		err = c.log.Pool.QueryRow(ctx, "SELECT pg_current_xact_id()::text").Scan(&next)
	}
	for began, haveEnded := time.Now(), false; err == nil; pause.For(ctx, min(time.Since(began), time.Second)) {
		if err = tx.QueryRow(ctx, "SELECT pg_snapshot_xmin(pg_current_snapshot()) > $1::text::xid8", next).Scan(&haveEnded); haveEnded {
			break
		}
		if err == nil && time.Since(began) > ddl.Patience {
			err = errOpenTransaction
		}
	}
	return slot, err
}

var errOpenTransaction = pgread.Blocked("a replication slot can be made only when every open transaction has ended, and one has not in %s; "+
	"see pg_stat_activity and pg_prepared_xacts", ddl.Patience)

// join follows a step of the inbox that has found the log with a slot.
func (c *Capture) join(ctx context.Context, state *store.State, progress store.Progress) (store.Progress, error) {
	slot := *state.Slot
	if slot.IsRead() {
		return store.Progress{}, nil
	} else if state.IsStandby {
		return progress, nil
	}
	if c.joining != slot.LSN {
		c.joining, c.joiningAt = slot.LSN, time.Now()
	}
	var err error
	if progress.SettledAt.After(c.joiningAt) && !inbox.IsOpen(state) {
		slot.IsJoining, slot.StoredAt = false, state.Now()
		_, err = c.log.NewWriter(state, 0).Append(ctx, place{slot}, store.Consumed{})
		signal(c.nudges)
	}
	return store.Progress{IsBehind: true}, err
}

var errUnchanged = errors.New("nothing is to be changed")

func (c *Capture) setLeaving(ctx context.Context, isLeaving bool) error {
	err := c.edit(ctx, func(state *store.State, _ *store.Writer) (*store.Slot, error) {
		if state.Slot == nil || state.Slot.IsLeaving == isLeaving {
			return nil, errUnchanged
		}
		slot := *state.Slot
		slot.IsLeaving = isLeaving
		return &slot, nil
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

// BeginLeaving keeps every table from moving to the WAL from now on.
func (c *Capture) BeginLeaving(ctx context.Context) error { return c.setLeaving(ctx, true) }

// Leave makes the inbox the capture, and reports whether it is. Every table must have its trigger by now.
// IsSettled says that the slot has been read since then. Otherwise it leaves only a slot that is at fault, with a loss.
func (c *Capture) Leave(ctx context.Context, isSettled bool) (hasLeft bool, err error) {
	p, _, err := c.Probe(ctx)
	if err != nil {
		return false, err
	}
	err = c.edit(ctx, func(state *store.State, w *store.Writer) (*store.Slot, error) {
		switch slot := state.Slot; {
		case slot == nil:
			return nil, errUnchanged
		case !slot.IsLeaving:
			return nil, errors.New("another migrate has asked for the WAL meanwhile")
		case isSettled && slot.OpenCommit == 0:
			return nil, nil
		case p.Fault(slot) != "":
			return nil, c.lose(ctx, state, w, p.Fault(slot))
		}
		return nil, errUnchanged
	})
	if errors.Is(err, errUnchanged) {
		err = nil
	}
	return c.knownSlot() == nil, err
}

// Drop drops a slot that the log does not use. It waits for a server to let go of it.
func (c *Capture) Drop(ctx context.Context) error {
	isUnused := func() (Probe, bool, error) {
		p, state, err := c.Probe(ctx)
		return p, err == nil && p.Exists && (state.Slot == nil || p.Fault(state.Slot) != ""), err
	}
	// A role that may not use slots gets no error where there is none.
	if _, is, err := isUnused(); !is {
		return err
	}
	return ddl.Retry(ctx, func() error {
		return c.alone(ctx, func(tx pgx.Tx) error {
			p, is, err := isUnused()
			if !is {
				return err
			}
			return drop(ctx, tx, p)
		})
	})
}
