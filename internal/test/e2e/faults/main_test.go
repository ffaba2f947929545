// Package faults_test checks servers under outages, stalls, replicas, poolers and overload.
package faults_test

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	must       = pgtest.Must
	eventually = pgtest.Eventually
)

type object = map[string]any
