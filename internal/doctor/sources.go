package doctor

import (
	"context"
	"strings"
)

// needs is what one kind of source asks of a database.
type needs struct {
	// tables must be readable, as far as they exist.
	tables []string
	checks []check
}

var iotaIndexTables = []string{"tx_senders", "tx_recipients", "tx_calls_fun"}

var needsOf = map[string]needs{
	"memento": {
		tables: []string{"sync", "transactions", "receipts", "event_log", "bkp_traces"},
		checks: []check{{name: "event log", run: (*Patient).eventLog}},
	},
	"iota": {
		tables: append([]string{
			"checkpoints", "chain_identifier", "watermarks", "transactions", "events",
			"tx_calls_pkg", "tx_calls_mod", "tx_kinds", "tx_digests", "tx_global_order",
		}, iotaIndexTables...),
		checks: []check{{name: "indexes", run: (*Patient).indexes}},
	},
	"table": {
		tables: []string{"pgfeed.changes", "pgfeed.log_state", "pgfeed.tracked"},
		checks: []check{{name: "tables", run: (*Patient).trackedTables}},
	},
}

func (p *Patient) grants(ctx context.Context) finding {
	var lacking, role string
	err := p.Pool.QueryRow(ctx, `
		SELECT coalesce(string_agg(name, ', '), ''), quote_ident(current_user) FROM unnest($1::text[]) name
		WHERE NOT has_table_privilege(to_regclass(name), 'SELECT')`, needsOf[p.Source.Kind()].tables).Scan(&lacking, &role)
	if lacking != "" {
		return failure.because("run GRANT SELECT ON %s TO %s", lacking, role)
	}
	return failure.unless(err, "no table of the source is closed to this role")
}

func (p *Patient) eventLog(ctx context.Context) finding {
	_, err := p.Source.Tail(true).Start(ctx)
	return failure.unless(err, "EVENT_LOG is in use, so forks can be followed")
}

func (p *Patient) indexes(ctx context.Context) finding {
	var lacking []string
	err := p.Pool.QueryRow(ctx, `
		SELECT ARRAY(SELECT name FROM unnest($1::text[]) name WHERE NOT EXISTS (
			SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
			WHERE indrelid = to_regclass(name) AND indisvalid AND attname = 'tx_sequence_number'))`, iotaIndexTables).Scan(&lacking)
	if len(lacking) > 0 {
		return warning.because("every read scans %s; upgrade the indexer, or run for each CREATE INDEX CONCURRENTLY ON %s (tx_sequence_number)",
			strings.Join(lacking, ", "), lacking[0])
	}
	return failure.unless(err, "the tx_* tables can be asked by number")
}

func (p *Patient) trackedTables(ctx context.Context) finding {
	stream, err := p.Source.Open(nil)
	if err == nil {
		_, err = stream.Start(ctx)
	}
	var names string
	if err == nil {
		err = p.Pool.QueryRow(ctx, `SELECT coalesce(string_agg(name, ', ' ORDER BY name), '') FROM pgfeed.tracked WHERE relation IS NOT NULL`).Scan(&names)
	}
	if err == nil && names == "" {
		return warning.because("none is tracked; run `pgfeed track TABLE`")
	}
	return failure.unless(err, "%s", names)
}
