package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// serveMetrics serves some metrics, with those of the process, until ctx ends.
func serveMetrics(ctx context.Context, scrapers net.Listener, gatherers ...prometheus.Gatherer) error {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(atOnce(append(gatherers, process)), promhttp.HandlerOpts{}))
	const patience = 30 * time.Second
	metrics := &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience}
	defer context.AfterFunc(ctx, func() { _ = metrics.Close() })()
	if err := metrics.Serve(scrapers); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// atOnce keeps the waits for several silent databases from adding up.
func atOnce(gatherers []prometheus.Gatherer) prometheus.GathererFunc {
	return func() ([]*dto.MetricFamily, error) {
		var gathering sync.WaitGroup
		results := make(prometheus.Gatherers, len(gatherers))
		for i, gatherer := range gatherers {
			result := sync.OnceValues(gatherer.Gather)
			results[i] = prometheus.GathererFunc(result)
			gathering.Go(func() { _, _ = result() })
		}
		gathering.Wait()
		return results.Gather()
	}
}
