package hub

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// tier is where a subscriber's events come from.
type tier string

const (
	tierNone    tier = ""
	tierBuffer  tier = "buffer"
	tierLog     tier = "log"
	tierHistory tier = "history"
)

// queryKind is whom a read is for.
type queryKind string

const (
	queryTail    queryKind = "tail"
	queryStart   queryKind = "start"
	queryCatchUp queryKind = "catch_up"
)

type metrics struct {
	subscribers         *prometheus.GaugeVec
	slots               prometheus.Gauge
	refusals, failures  *prometheus.CounterVec
	forks               prometheus.Counter
	replicaReads        prometheus.Counter
	rows, failedQueries *prometheus.CounterVec
	queryTime           *prometheus.HistogramVec
	wakeToWrite         prometheus.Histogram
}

func newMetrics(h *Hub) *metrics {
	with := promauto.With(h.options.Metrics)
	counters := func(name, label, help string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	gauge := func(name, help string, value func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	seconds := prometheus.ExponentialBuckets(0.00025, 2, 17)

	m := &metrics{
		subscribers: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "pgfeed_subscribers", Help: "Subscriptions, by where their events come from.",
		}, []string{"tier"}),
		slots:         with.NewGauge(prometheus.GaugeOpts{Name: "pgfeed_places_taken", Help: "Slots in use under the cap on subscribers."}),
		refusals:      counters("pgfeed_refusals_total", "code", "Requests refused before their stream began."),
		failures:      counters("pgfeed_stream_errors_total", "code", "Streams that ended with an error."),
		forks:         with.NewCounter(prometheus.CounterOpts{Name: "pgfeed_forks_total", Help: "Forks that the shared tail has seen."}),
		replicaReads:  with.NewCounter(prometheus.CounterOpts{Name: "pgfeed_replica_reads_total", Help: "Reads of history that the replica served."}),
		rows:          counters("pgfeed_events_read_total", "kind", "Events read from the database."),
		failedQueries: counters("pgfeed_query_errors_total", "kind", "Reads that the database failed or did not answer."),
		queryTime: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "pgfeed_query_seconds", Help: "Time for one read, with its encoding.", Buckets: seconds,
		}, []string{"kind"}),
		wakeToWrite: with.NewHistogram(prometheus.HistogramOpts{
			Name: "pgfeed_wake_to_write_seconds", Help: "Time from noticing a commit to having written it to one subscriber.", Buckets: seconds,
		}),
	}
	with.NewCounterFunc(prometheus.CounterOpts{Name: "pgfeed_events_delivered_total", Help: "Events and forks handed to subscribers."},
		func() float64 { return float64(h.delivered.Load()) })
	gauge("pgfeed_places_limit", "The cap on subscribers.", func() int { return h.options.MaxSubscribers })
	gauge("pgfeed_buffer_bytes", "Memory that the shared tails hold.", func() (bytes int) {
		for _, t := range h.tails() {
			bytes += t.bufferedBytes()
		}
		return bytes
	})
	gauge("pgfeed_buffer_limit_bytes", "Memory that the shared tails may hold.", func() int { return h.options.BufferBytes })
	gauge("pgfeed_catch_up_bytes", "Memory set aside for subscribers that read for themselves.", func() int { return int(h.catchUpBytes.Load()) })
	if h.options.Metrics != nil {
		h.options.Metrics.MustRegister(statusCollector{h})
		if own, ok := h.source.(prometheus.Collector); ok {
			h.options.Metrics.MustRegister(own)
		}
	}

	// A series that starts at zero shows its first rise.
	for _, t := range []tier{tierBuffer, tierLog, tierHistory} {
		m.subscribers.WithLabelValues(string(t))
	}
	for _, kind := range []queryKind{queryTail, queryStart, queryCatchUp} {
		m.rows.WithLabelValues(string(kind))
		m.failedQueries.WithLabelValues(string(kind))
		m.queryTime.WithLabelValues(string(kind))
	}
	m.refusals.WithLabelValues(string(reader.CodeTooManySubscribers))
	m.failures.WithLabelValues(string(reader.CodeHistoryUnavailable))
	return m
}

func (m *metrics) observeQuery(kind queryKind, took time.Duration, read driver.Batch, err error) {
	m.queryTime.WithLabelValues(string(kind)).Observe(took.Seconds())
	m.rows.WithLabelValues(string(kind)).Add(float64(len(read.Events)))
	if err != nil && !endsStream(err) {
		m.failedQueries.WithLabelValues(string(kind)).Inc()
	}
}

func (m *metrics) countError(counter *prometheus.CounterVec, err error) {
	if coded, ok := errors.AsType[*reader.Error](err); ok {
		counter.WithLabelValues(string(coded.Code)).Inc()
	}
}

// refuse counts the error that a request gets in place of a stream.
func (h *Hub) refuse(err error) error {
	h.metrics.countError(h.metrics.refusals, err)
	return err
}

func (s *Subscription) setTier(to tier) {
	if to == s.tier {
		return
	}
	if s.tier != tierNone {
		s.hub.metrics.subscribers.WithLabelValues(string(s.tier)).Dec()
	}
	s.tier = to
	if to != tierNone {
		s.hub.metrics.subscribers.WithLabelValues(string(to)).Inc()
	}
}

// statusCollector asks the database when it is scraped, so that the figures
// are fresh although an idle hub reads nothing.
type statusCollector struct {
	hub *Hub
}

// CollectDown reports what alerts need of a hub that cannot be opened.
func CollectDown(collected chan<- prometheus.Metric) {
	collected <- prometheus.MustNewConstMetric(upMetric, prometheus.GaugeValue, 0)
	collected <- prometheus.MustNewConstMetric(stallMetric, prometheus.GaugeValue, 1)
}

var (
	upMetric    = prometheus.NewDesc("pgfeed_database_up", "1 if the database answers.", nil, nil)
	stallMetric = prometheus.NewDesc("pgfeed_stalled", "1 while the server cannot deliver new events. The status has the reason.", nil, nil)
	headMetric  = prometheus.NewDesc("pgfeed_head", "The source's head.", nil, nil)
	finalMetric = prometheus.NewDesc("pgfeed_final", "The source's last final position.", nil, nil)
	lagMetric   = prometheus.NewDesc("pgfeed_lag_seconds", "The age of the source's head, where that is known.", nil, nil)

	slotHeldMetric   = prometheus.NewDesc("pgfeed_slot_held_bytes", "The WAL that Postgres keeps for the replication slot, where tables are captured from one.", nil, nil)
	slotLimitMetric  = prometheus.NewDesc("pgfeed_slot_limit_bytes", "The WAL beyond which that slot is lost, or +Inf.", nil, nil)
	backlogMetric    = prometheus.NewDesc("pgfeed_backlog_changes", "About how many changes have committed and wait to enter the log.", nil, nil)
	backlogAgeMetric = prometheus.NewDesc("pgfeed_backlog_age_seconds", "The age of the oldest change that waits to enter the log, or 0.", nil, nil)
)

func (c statusCollector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{upMetric, stallMetric, headMetric, finalMetric, lagMetric, backlogMetric, backlogAgeMetric, slotHeldMetric, slotLimitMetric} {
		descriptions <- description
	}
}

func (c statusCollector) Collect(collected chan<- prometheus.Metric) {
	report := func(description *prometheus.Desc, value float64) {
		collected <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value)
	}
	status, err := c.hub.Status(context.Background())
	if err != nil || status.Stall != nil {
		report(stallMetric, 1)
	} else {
		report(stallMetric, 0)
	}
	if err != nil {
		report(upMetric, 0)
		return
	}
	report(upMetric, 1)
	report(headMetric, float64(status.Head))
	report(finalMetric, float64(status.Final))
	if _, hasBacklog := c.hub.source.(driver.Sequencer); hasBacklog {
		report(backlogMetric, float64(status.Backlog))
		report(backlogAgeMetric, status.BacklogAge.Seconds())
	}
	if slot := status.Slot; slot != nil {
		limit := float64(slot.LimitBytes)
		if limit < 0 {
			limit = math.Inf(1)
		}
		report(slotHeldMetric, float64(slot.HeldBytes))
		report(slotLimitMetric, limit)
	}
	if status.HasLag {
		report(lagMetric, status.Lag().Seconds())
	}
}
