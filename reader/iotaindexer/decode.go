package iotaindexer

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/move"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

const layoutCacheBytes = 32 << 20

// framework has the layouts under one version of the system packages, which change in place.
type framework struct {
	version  int64
	resolver *move.Resolver
}

// layouts has what one read has found of its events' types. It is nil without the table packages.
type layouts map[string]typeLayout

type typeLayout struct {
	layout *move.Layout
	// reason says why there is none.
	reason       string
	lacksPackage bool
}

var errNoPackages = pgread.Blocked("where needs the table packages to decode events; grant SELECT on it to pgfeed's role, as `pgfeed grant ROLE` does")

// findLayouts fails over anything that may pass, so that it is never taken for a value that cannot be decoded.
func (s *source) findLayouts(ctx context.Context, db *pgtx.Tx, v view, chosen choice) (layouts, error) {
	if !v.hasPackages || len(chosen.numbers) == 0 {
		return nil, nil
	}
	var (
		eventTypes []string
		version    int64
	)
	where, arguments := chosen.condition()
	// A system package's address has only its last two bytes.
	err := db.QueryRow(ctx, `
		SELECT ARRAY(SELECT DISTINCT event_type FROM events `+where+`),
		       (SELECT coalesce(sum(package_version), 0)::bigint FROM packages WHERE package_id < decode(repeat('00', 29) || '01', 'hex'))`,
		arguments...).Scan(&eventTypes, &version)
	if err != nil {
		return nil, err
	}
	known := s.framework.Load()
	if known == nil || known.version != version {
		known = &framework{version, move.NewResolver(layoutCacheBytes)}
		s.framework.Store(known)
	}

	fetch := func(ctx context.Context, id [32]byte) (stored []byte, err error) {
		err = db.QueryRow(ctx, "SELECT move_package FROM packages WHERE package_id = $1", id[:]).Scan(&stored)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil, nil
		}
		return stored, err
	}
	found := make(layouts, len(eventTypes))
	for _, eventType := range eventTypes {
		layout, err := known.resolver.Resolve(ctx, eventType, fetch)
		undecodable, isLasting := errors.AsType[*move.Undecodable](err)
		switch {
		case isLasting:
			found[eventType] = typeLayout{reason: undecodable.Reason, lacksPackage: undecodable.IsMissing}
		case err != nil:
			return nil, err
		default:
			found[eventType] = typeLayout{layout: layout}
		}
	}
	return found, nil
}

// decode gives a transaction's events their values, and returns how many have a reason in place of one.
func (l layouts) decode(t *Transaction, scratch *[]byte) (undecodable int) {
	for _, e := range t.Events {
		found := l[e.Type]
		e.layout, e.DecodeError, e.lacksPackage = found.layout, found.reason, found.lacksPackage
		if key := unknownKey(filter.AnyWhere); e.lacksPackage && !slices.Contains(t.unknown, key) {
			t.unknown = append(slices.Clip(t.unknown), key)
		}
		if e.layout != nil {
			value, err := e.layout.AppendJSON((*scratch)[:0], e.BCS)
			if failure, isLasting := errors.AsType[*move.Undecodable](err); isLasting {
				e.DecodeError = failure.Reason
			} else {
				*scratch, e.JSON = value, append([]byte{}, value...)
			}
		}
		if e.DecodeError != "" {
			undecodable++
		}
	}
	return undecodable
}

func newUndecodableCounter() prometheus.Counter {
	return prometheus.NewCounter(prometheus.CounterOpts{
		Name: "pgfeed_iota_undecodable_events_total", Help: "Reads of an event whose Move value could not be decoded.",
	})
}

// Describe implements [prometheus.Collector].
func (s *source) Describe(to chan<- *prometheus.Desc) { s.undecodable.Describe(to) }

// Collect implements [prometheus.Collector].
func (s *source) Collect(to chan<- prometheus.Metric) { s.undecodable.Collect(to) }
