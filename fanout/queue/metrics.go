package queue

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics count what this instance has done.
type metrics struct {
	added, acked, redelivered prometheus.Counter
}

func newMetrics(s *Store) metrics {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(s.options.Metrics).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	if s.options.Metrics != nil {
		s.options.Metrics.MustRegister(collector{s})
	}
	return metrics{
		added:       counter("pgfeed_queue_added_total", "Items added to queues."),
		acked:       counter("pgfeed_queue_acked_total", "Items acked."),
		redelivered: counter("pgfeed_queue_redeliveries_total", "Items leased for a second time or more."),
	}
}

// collector describes the queues when it is scraped. Every instance reports the same.
type collector struct {
	store *Store
}

var (
	upMetric      = prometheus.NewDesc("pgfeed_queues_up", "1 if the queues' tables can be read.", nil, nil)
	stalledMetric = describe("pgfeed_queue_stalled", "1 while a queue gets or gives no items. Its status has the reason.")
)

// A negative value is not known, and is left out.
var gauges = map[*prometheus.Desc]func(Status) float64{
	describe("pgfeed_queue_depth", "Items that wait or are leased."):                            func(q Status) float64 { return float64(q.Depth) },
	describe("pgfeed_queue_parked", "Items that have had their last attempt."):                  func(q Status) float64 { return float64(q.Parked) },
	describe("pgfeed_queue_oldest_item_seconds", "The first item's age."):                       func(q Status) float64 { return q.OldestAge },
	describe("pgfeed_queue_lag", "Final positions of the source that are yet to be looked at."): func(q Status) float64 { return float64(q.Lag) },
	describe("pgfeed_queue_full", "1 while a queue has no room."):                               func(q Status) float64 { return oneIf(q.Full) },
	describe("pgfeed_queue_failed", "1 if a queue's stream has ended."):                         func(q Status) float64 { return oneIf(q.Error != nil && !q.Stalled) },
	stalledMetric: func(q Status) float64 { return oneIf(q.Stalled) },
}

func describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"queue"}, nil)
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (c collector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- upMetric
	for description := range gauges {
		descriptions <- description
	}
}

func (c collector) Collect(collected chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	report := func(description *prometheus.Desc, value float64, labels ...string) {
		collected <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	statuses, err := c.store.List(ctx)
	report(upMetric, oneIf(err == nil))
	if err != nil {
		for _, q := range c.store.members.roster().queues {
			report(stalledMetric, 1, q.name)
		}
	}
	for _, status := range statuses {
		for description, gauge := range gauges {
			if value := gauge(status); value >= 0 {
				report(description, value, status.ID)
			}
		}
	}
}
