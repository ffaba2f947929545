package forward

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/pgfeed/pgfeed/reader"
)

type metrics struct {
	queueErrors prometheus.Counter
	inFlight    prometheus.Gauge
	failed      *prometheus.CounterVec
	sendSeconds prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer, f *forwarder) *metrics {
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("pgfeed_forward_", registry))
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "destination_up", Help: "0 while the destination is unavailable and takes no item, and else 1."}, oneIf(f.outage.destinationIsUp))
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "queue_up", Help: "0 while the queue is unreachable, stalled or has lost its position, and else 1."}, oneIf(f.queueIsUp))
	factory.NewCounterFunc(prometheus.CounterOpts{Name: "delivered_total", Help: "Items that the destination has taken."}, func() float64 { return float64(f.delivered.Load()) })
	m := &metrics{
		failed:      factory.NewCounterVec(prometheus.CounterOpts{Name: "failed_total", Help: "Failed sends, by whether they used up an attempt."}, []string{"counted"}),
		inFlight:    factory.NewGauge(prometheus.GaugeOpts{Name: "in_flight", Help: "Items that are being sent."}),
		queueErrors: factory.NewCounter(prometheus.CounterOpts{Name: "queue_errors_total", Help: "Failed connections to the queue, lost leases and reports of a stall."}),
		sendSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "send_seconds", Help: "How long a send took.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}),
	}
	// An alert on an increase needs the series to exist before it.
	m.failed.WithLabelValues("true")
	m.failed.WithLabelValues("false")
	return m
}

func oneIf(holds func() bool) func() float64 {
	return func() float64 {
		if holds() {
			return 1
		}
		return 0
	}
}

func (f *forwarder) status() *reader.ForwarderStatus {
	status := &reader.ForwarderStatus{Destination: f.to.String(), IsUp: f.outage.destinationIsUp(), Delivered: f.delivered.Load()}
	if reason := f.lastFailure.Load(); reason != nil {
		status.LastFailure = *reason
	}
	return status
}
