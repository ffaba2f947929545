package changelog

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

var (
	logBytesMetric   = prometheus.NewDesc("pgfeed_log_bytes", "Disk space that the change log and its inbox take.", nil, nil)
	logChangesMetric = prometheus.NewDesc("pgfeed_log_changes", "Changes that the log retains.", nil, nil)

	logCacheMetric = prometheus.NewDesc("pgfeed_log_cache_bytes", "Memory that the segments of the log take.", nil, nil)

	tableInfoMetric   = prometheus.NewDesc("pgfeed_table_info", "1, with a tracked table's columns and state.", []string{"table", "columns", "state"}, nil)
	tableLoggedMetric = prometheus.NewDesc("pgfeed_table_logged", "1 while a tracked table's changes are being logged.", []string{"table"}, nil)
	tableLossMetric   = prometheus.NewDesc("pgfeed_table_last_loss_timestamp_seconds", "When a tracked table had its last loss, or 0.", []string{"table"}, nil)
)

func (s *source) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{logBytesMetric, logChangesMetric, logCacheMetric, tableInfoMetric, tableLoggedMetric, tableLossMetric} {
		descriptions <- description
	}
}

func (s *source) Collect(collected chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	var (
		bytes, changes float64
		known          []Table
	)
	err := pgread.Fetch(ctx, s.pool, queryTables(&known), pgtx.Query{
		SQL: `SELECT pg_total_relation_size('pgfeed.changes') + pg_total_relation_size('pgfeed.inbox'), last_seq - floor FROM pgfeed.log_state, pgfeed.log_head()`,
		Read: func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, []any{&bytes, &changes}, func() error { return nil })
			return err
		},
	})
	if err != nil {
		// A database that does not answer has a metric of its own.
		return
	}
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		for i, label := range labels {
			labels[i] = strings.ToValidUTF8(label, "?")
		}
		collected <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	gauge(logBytesMetric, bytes)
	gauge(logChangesMetric, changes)
	gauge(logCacheMetric, float64(s.log.CachedBytes()))
	for _, table := range known {
		var logged, lostAt float64
		if table.Problem == "" {
			logged = 1
		}
		if !table.LostAt.IsZero() {
			lostAt = float64(table.LostAt.UnixMilli()) / 1000
		}
		gauge(tableInfoMetric, 1, table.Name, table.ColumnsText(), table.State())
		gauge(tableLoggedMetric, logged, table.Name)
		gauge(tableLossMetric, lostAt, table.Name)
	}
}
