package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// serveMetrics serves a registry, with the metrics of the process, until ctx ends.
func serveMetrics(ctx context.Context, scrapers net.Listener, registry *prometheus.Registry) error {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	const patience = 30 * time.Second
	metrics := &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience}
	defer context.AfterFunc(ctx, func() { _ = metrics.Close() })()
	if err := metrics.Serve(scrapers); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
