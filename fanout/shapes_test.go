package fanout_test

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

func isChange(event *reader.Event) bool { return event.Type == "change" }

// ownReads counts those that subscribers have made for themselves.
func ownReads(t *testing.T, registry *prometheus.Registry) (reads uint64) {
	families, err := registry.Gather()
	must(t, err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "pgfeed_query_seconds" && series.GetLabel()[0].GetValue() == "catch_up" {
				reads = series.GetHistogram().GetSampleCount()
			}
		}
	}
	return reads
}

func TestAlteringOtherTablesCostsAMirrorNoRead(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewRegistry()
	s := newShopIn(t, pgtest.New(t), fanout.Options{Metrics: registry})
	s.Do("CREATE TABLE other (id int PRIMARY KEY); SELECT pgfeed.track('other', NULL)")
	mirror, err := s.hub.Subscribe(t.Context(), request("tables=users&where.tenant=7&include=commits,schema,resets"))
	must(t, err)
	defer mirror.Close()
	change := func() {
		s.Do("UPDATE users SET name = random()")
		_, err := readUntil(t, mirror, isChange)
		must(t, err)
	}
	// By the second, it follows the tail.
	change()
	change()
	before := ownReads(t, registry)
	for i := range 10 {
		s.Do(fmt.Sprintf("ALTER TABLE other ADD n%d int; INSERT INTO other VALUES (%[1]d)", i))
		change()
	}
	if reads := ownReads(t, registry) - before; reads > 0 {
		t.Errorf("it has made %d reads", reads)
	}
}

func TestLiveFilterFollowsItsColumnIntoAnotherType(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.Do("ALTER TABLE users ADD day date DEFAULT '2026-01-31'")
	stream, err := s.hub.Subscribe(t.Context(), request("where.day=2026-01-31"))
	must(t, err)
	defer stream.Close()
	for _, ddl := range []string{"", "SET LOCAL TimeZone = UTC; ALTER TABLE users ALTER day TYPE timestamptz;", "", "", "ALTER TABLE users ALTER day TYPE date;", "", ""} {
		s.Do(ddl + "UPDATE users SET name = random() WHERE id = 1")
		_, err := readUntil(t, stream, isChange)
		must(t, err)
	}
}
