package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

const QueueToken = "for-queues"

var WithQueues = slices.Clip([]string{"--queue-token", QueueToken})

var QueueClient = client.Options{Token: QueueToken, HTTPClient: launch.HTTP}

// Manage calls a queue route, which must answer with the given status.
func (s *Server) Manage(want int, method, path, body string) (answer string) {
	s.T.Helper()
	status, answer := s.Ask(method, "/_queue"+path, body, "Authorization", "Bearer "+QueueToken)
	if status != want {
		s.T.Fatalf("%s %s got %d %s, want %d", method, path, status, answer, want)
	}
	return answer
}

func (s *Server) AwaitQueue(name, what string, holds func(client.QueueStatus) bool) {
	s.T.Helper()
	eventually(s.T, name+" "+what, func() bool {
		queues, err := client.ListQueues(s.T.Context(), s.Base()+"/_queue/"+name, QueueClient)
		return err == nil && holds(queues[0])
	})
}

func (s *Server) AwaitDepth(name string, depth int64) {
	s.T.Helper()
	s.AwaitQueue(name, fmt.Sprint("has depth ", depth), func(q client.QueueStatus) bool { return q.Depth == depth })
}

// Drain acks a queue's items until it has had so many.
func (s *Server) Drain(name string, count int) (drained ledger.Ledger) {
	s.T.Helper()
	for worker := s.Watch(name); len(drained.Entries) < count; {
		batch := worker.Pull(500).Expect("items")
		for _, item := range batch.Items {
			must(s.T, drained.Apply(item.Message))
		}
		worker.Ack(batch.Batch)
	}
	return drained
}

type QueueState struct {
	Stalled bool
	Error   *client.Error
}

func (s *Server) QueueState(name string) (state QueueState) {
	s.T.Helper()
	_, body := s.Ask("GET", "/_queue/"+name, "", "Authorization", "Bearer "+QueueToken)
	must(s.T, json.Unmarshal([]byte(body), &state))
	return state
}

// AwaitStall waits until a queue's status, and its metric, show a stall that mentions a cause.
func (s *Server) AwaitStall(name, mentions string) {
	s.T.Helper()
	eventually(s.T, name+" is stalled by "+mentions, func() bool {
		state := s.QueueState(name)
		return state.Stalled && state.Error.Retry && strings.Contains(state.Error.Message, mentions)
	})
	s.AwaitMetric(1, "pgfeed_queue_stalled", fmt.Sprintf("queue=%q", name))
	if s.Metric("pgfeed_queue_failed") != 0 {
		s.T.Errorf("%s counts as failed", name)
	}
}

func (s *Server) AwaitNoStall(name string) {
	s.T.Helper()
	s.AwaitQueue(name, "is no longer stalled", func(q client.QueueStatus) bool { return q.Error == nil })
	s.AwaitMetric(0, "pgfeed_queue_stalled", fmt.Sprintf("queue=%q", name))
}

func (f *Follower) StallReason() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.Reason
}

// AwaitOnlyParked waits until a queue has nothing left but the parked item of one job.
func (s *Server) AwaitOnlyParked(t *testing.T, queue string, job int, reason string) {
	t.Helper()
	var status client.QueueStatus
	eventually(t, queue+" is drained", func() bool {
		queues, err := client.ListQueues(t.Context(), s.Base()+"/_queue/"+queue, QueueClient)
		if err == nil {
			status = queues[0]
		}
		return status.Depth == 0 && status.Parked > 0
	})
	parked, err := client.ParkedItems(t.Context(), s.Base()+"/_queue/"+queue, 0, QueueClient)
	must(t, err)
	if len(parked) != 1 || JobOf(parked[0]) != job || !strings.Contains(parked[0].Reason, reason) || strings.Contains(parked[0].Reason, "hush") {
		t.Errorf("%d items are parked, first job %d for %q; want only job %d for %q", len(parked), JobOf(parked[0]), parked[0].Reason, job, reason)
	}
}

func (s *Server) Fill(queue, settings string, depth int64) {
	s.T.Helper()
	s.Manage(201, "PUT", "/"+queue+"?from=oldest&"+settings, "")
	s.AwaitDepth(queue, depth)
}

func (s *Server) parked(name string) (reasons []string) {
	s.T.Helper()
	items, err := client.ParkedItems(s.T.Context(), s.Base()+"/_queue/"+name, 0, QueueClient)
	must(s.T, err)
	for _, item := range items {
		reasons = append(reasons, fmt.Sprint(item.ID, ": ", item.Reason))
	}
	return reasons
}

func (s *Server) AwaitParked(want ...string) {
	s.T.Helper()
	s.AwaitQueue("work", "has parked them", func(q client.QueueStatus) bool { return q.Parked == int64(len(want)) })
	if got := s.parked("work"); !slices.Equal(got, want) {
		s.T.Errorf("parked are %q, want %q", got, want)
	}
}
