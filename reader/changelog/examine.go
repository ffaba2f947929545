package changelog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/xhit/go-str2duration/v2"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/wal"
)

// Examine implements [driver.Examiner]. The backlog comes first, since listing the tables numbers some of it.
func (s *source) Examine(ctx context.Context) []driver.Finding {
	return slices.Concat(s.examineLog(ctx), s.examineCapture(ctx), s.examineFunctions(ctx), s.examineTables(ctx))
}

func (s *source) examineLog(ctx context.Context) []driver.Finding {
	const worrying = time.Minute
	backlog, _, state, err := s.capture.Measure(ctx)
	if err != nil {
		return []driver.Finding{{Check: "backlog", Err: s.explain(ctx, err)}}
	}
	waiting := driver.Finding{Check: "backlog", Text: "no change waits to enter the log", IsWarning: backlog.Changes > 0 && backlog.Age() > worrying}
	if backlog.Changes > 0 {
		waiting.Text = fmt.Sprintf("%d changes wait to enter the log, the oldest for %s", backlog.Changes, backlog.Age().Round(100*time.Millisecond))
	}
	if waiting.IsWarning {
		waiting.Text += "; check that a server runs on the primary, and keeps up"
	}
	return []driver.Finding{waiting, {Check: "retain", Text: "a change is kept for " + str2duration.String(state.Retention()) + "; serve --retain stores another time"}}
}

func (s *source) examineTables(ctx context.Context) []driver.Finding {
	known, err := Tables(ctx, s.pool)
	if len(known) == 0 {
		return []driver.Finding{{Check: "tables", Text: "none is tracked; run `pgfeed track TABLE`", IsWarning: true, Err: err}}
	}
	findings := make([]driver.Finding, len(known))
	for i, t := range known {
		findings[i] = driver.Finding{
			Check: "tables", IsWarning: t.Warning != "",
			Text: fmt.Sprintf("%s is %s; columns: %s; last loss: %s", t.Name, t.State(), t.ColumnsText(), t.LastLoss()),
		}
		if t.Problem != "" {
			findings[i].Err = notLogged(t.Name, t.Problem)
		}
	}
	return findings
}

func (s *source) examineCapture(ctx context.Context) []driver.Finding {
	const check = "capture"
	p, state, err := s.capture.Probe(ctx)
	held := fmt.Sprintf("the slot %s holds %d MiB of WAL", p.Name, p.HeldBytes>>20)
	switch {
	case err != nil:
		return []driver.Finding{{Check: check, Err: s.explain(ctx, err)}}
	case state.Slot == nil && p.Exists, state.Slot != nil && state.Slot.IsLeaving:
		return []driver.Finding{{Check: check, Err: fmt.Errorf("a switch was interrupted, and %s; run `pgfeed migrate --source table` again, with --capture", held)}}
	case state.Slot == nil:
		return []driver.Finding{{Check: check, Text: "tables are captured by triggers" + s.needsOfTheWAL(ctx, p)}}
	case state.IsStandby:
		return []driver.Finding{{Check: check, Text: "tables are captured from the WAL, by a server on the primary"}}
	case p.WALLevel != "logical":
		return []driver.Finding{{Check: check, Err: fmt.Errorf("wal_level is %s; run ALTER SYSTEM SET wal_level = logical and restart Postgres", p.WALLevel)}}
	}

	slot := driver.Finding{Check: "slot", Text: fmt.Sprintf("%s, of at most %d MiB", held, p.LimitBytes>>20), IsWarning: true}
	switch fault := p.Fault(state.Slot); {
	case fault != "":
		slot.Err = fmt.Errorf("%s; a server makes a new one, after a loss of its tables", fault)
	case p.IsActive && !p.IsRead:
		slot.Err = errors.New(wal.BeingMade + "; see pg_stat_activity")
	case p.LimitBytes < 0:
		slot.Text = held + ", and may fill the disk; set max_slot_wal_keep_size"
	case !p.IsRead:
		slot.Text += ", and no server reads it"
	case p.HeldBytes > p.LimitBytes/2:
		slot.Text += "; end long transactions, or raise max_slot_wal_keep_size"
	default:
		slot.IsWarning = false
	}
	reach := driver.Finding{Check: check, Text: "tables are captured from the WAL, and this role can read the slot"}
	switch err := s.capture.Reach(ctx); {
	case errors.As(err, new(*reader.Error)):
		reach.Err = err
	case pgcode.Is(err, pgcode.NoPrivilege):
		reach.Err = fmt.Errorf("%s; run ALTER ROLE %s REPLICATION", pgcode.Message(err), pgx.Identifier{s.capture.Config().ConnConfig.User}.Sanitize())
	case err != nil:
		reach.Err = fmt.Errorf("no replication connection can be made: %s; check max_wal_senders, and give --slot-url if there is a pooler", pgcode.Message(err))
	}
	return []driver.Finding{reach, slot}
}

// needsOfTheWAL is empty if nothing is known to stand in the way of a switch.
func (s *source) needsOfTheWAL(ctx context.Context, p wal.Probe) string {
	var needs []string
	if p.WALLevel != "logical" {
		needs = append(needs, "wal_level = logical")
	}
	if p.LimitBytes < 0 {
		needs = append(needs, "max_slot_wal_keep_size")
	}
	var mayReplicate bool
	err := s.pool.QueryRow(ctx, `SELECT bool_or(rolname = current_user AND (rolsuper OR rolreplication) OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')) FROM pg_roles`).Scan(&mayReplicate)
	if err == nil && !mayReplicate {
		needs = append(needs, "REPLICATION for this role")
	}
	if needs == nil {
		return ""
	}
	return "; --capture wal would need " + strings.Join(needs, ", ")
}

// examineFunctions says nothing unless a restore without privileges has opened them.
func (s *source) examineFunctions(ctx context.Context) []driver.Finding {
	var isOpen bool
	if err := s.pool.QueryRow(ctx, "SELECT has_function_privilege('public', 'pgfeed.sequence_changes'::regproc, 'EXECUTE')").Scan(&isOpen); err == nil && !isOpen {
		return nil
	} else if err != nil {
		return []driver.Finding{{Check: "functions", Err: err}}
	}
	return []driver.Finding{{Check: "functions", IsWarning: true, Text: "every role may run pgfeed's functions, as after a restore with --no-acl; run `pgfeed migrate`, and then `pgfeed grant ROLE`"}}
}
