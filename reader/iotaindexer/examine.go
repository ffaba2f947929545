package iotaindexer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// tablesByNumber are asked by transaction number in every read.
var tablesByNumber = []string{"tx_senders", "tx_recipients", "tx_calls_fun"}

func (s *source) Examine(ctx context.Context) []driver.Finding {
	filters, err := inSnapshot(ctx, s.pool, func(db *pgtx.Tx) ([]driver.Finding, error) { return s.examineFilters(ctx, db) })
	if err != nil {
		filters = []driver.Finding{{Check: "filters", Err: remedies.Explain(err)}}
	}
	return append([]driver.Finding{s.examineIndexes(ctx)}, filters...)
}

func (s *source) examineIndexes(ctx context.Context) driver.Finding {
	var lacking []string
	found := driver.Finding{Check: "indexes", Text: "the tx_* tables can be asked by number"}
	found.Err = s.pool.QueryRow(ctx, `SELECT ARRAY(SELECT name FROM unnest($1::text[]) name WHERE NOT `+byNumberSQL("name")+`)`, tablesByNumber).Scan(&lacking)
	if len(lacking) > 0 {
		found.IsWarning = true
		found.Text = fmt.Sprintf("every read scans %s; upgrade the indexer, or run for each CREATE INDEX CONCURRENTLY ON %s (tx_sequence_number)",
			strings.Join(lacking, ", "), lacking[0])
	}
	return found
}

func (s *source) examineFilters(ctx context.Context, db *pgtx.Tx) ([]driver.Finding, error) {
	tail := s.newStream()
	tail.isTail = true
	v, err := tail.Look(ctx, db, nil)
	var readable []string
	if err == nil {
		err = db.QueryRow(ctx, `SELECT ARRAY(SELECT name FROM unnest($1::text[]) name WHERE has_table_privilege(to_regclass(name), 'SELECT'))`, allTables).Scan(&readable)
	}
	if err == nil {
		err = v.markUnwritten(ctx, db, readable)
	}
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(tablesByNumber, func(table string) bool { return !slices.Contains(readable, table) }); i >= 0 {
		return nil, pgread.Blocked("no live stream can be served; grant SELECT on %s to pgfeed's role, as `pgfeed grant ROLE` does", tablesByNumber[i])
	}
	_, unwritten := v.writtenThrough(baseTables)
	if unwritten == nil && v.hasLevels() && v.watermarks["events"].Last == nil {
		const recent = 1000
		err = checkEventsKept(ctx, db, v, choice{first: max(v.firstTx, v.lastTx-recent), through: v.lastTx})
		if _, isMissing := errors.AsType[*missingRows](err); isMissing {
			unwritten = []string{"events"}
		} else if err != nil {
			return nil, err
		}
	}
	if unwritten != nil {
		return nil, pgread.Blocked("no stream can be served, since the indexer does not write %s; raise its operational level", strings.Join(unwritten, ", "))
	}

	var served, refused []string
	for _, field := range indexedFields {
		_, unwritten := v.writtenThrough(v.tablesOf(field))
		switch {
		case unwritten != nil:
			refused = append(refused, fmt.Sprintf("not %s, since the indexer does not write %s", field.Name, unwritten[0]))
		case slices.ContainsFunc(fieldTables[field], func(table string) bool { return !slices.Contains(readable, table) }):
			refused = append(refused, fmt.Sprintf("not %s, which needs SELECT on %s", field.Name, strings.Join(fieldTables[field], " and ")))
		default:
			served = append(served, field.Name)
		}
	}
	findings := []driver.Finding{
		{Check: "filters", IsWarning: refused != nil, Text: strings.Join(append([]string{"it serves " + strings.Join(served, ", ")}, refused...), "; ")},
		examinePackages(ctx, db, v),
	}
	if slices.Contains(served, objects.Name) && !v.objects.areByNumber {
		findings = append(findings, driver.Finding{Check: "objects", IsWarning: true, Text: "each stream with objects reads for itself; " +
			"run CREATE INDEX CONCURRENTLY ON tx_input_objects (tx_sequence_number), and the same on tx_changed_objects"})
	}
	if slices.Contains(served, objects.Name) {
		findings = append(findings, examineRemovals(v))
	}
	return findings, nil
}

func examineRemovals(v view) driver.Finding {
	const slow = "objects searches the effects of %s for deleted and wrapped objects, which is slow in a long history; "
	found := driver.Finding{Check: "removals", IsWarning: true}
	switch uncovered := min(v.objects.removedFrom, v.lastTx+1) - v.firstTx; {
	case uncovered <= effectsPerRead:
		found.IsWarning, found.Text = false, "objects finds deleted and wrapped objects"
	case v.objects.hasRemoved:
		found.Text = fmt.Sprintf(slow+"run the indexer's backfill tx-wrapped-or-deleted-objects", fmt.Sprint(uncovered, " transactions"))
	default:
		found.Text = fmt.Sprintf(slow+"upgrade the indexer, and grant SELECT on %s to pgfeed's role, as `pgfeed grant ROLE` does", "every transaction", removedTable)
	}
	return found
}

func examinePackages(ctx context.Context, db *pgtx.Tx, v view) driver.Finding {
	found := driver.Finding{Check: "packages", IsWarning: true, Text: "events have no json, and where is refused; grant SELECT on packages to pgfeed's role, as `pgfeed grant ROLE` does"}
	if v.hasPackages {
		found.Err = db.QueryRow(ctx, "SELECT NOT EXISTS (SELECT FROM packages)").Scan(&found.IsWarning)
		found.Text = "events are decoded by the table packages"
		if found.IsWarning {
			found.Text = "the table packages is empty, so events have no json and where waits; raise the indexer's operational level"
		}
	}
	return found
}
