package inbox

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Backlog is what has committed and waits to enter the log.
type Backlog struct {
	// Changes is an estimate if there are many. Rows also counts notices, up to a limit.
	Changes int64 `json:"changes"`
	Rows    int64 `json:"rows"`
	// Seconds is the age of the oldest.
	Seconds float64 `json:"age"`
}

// Age returns Seconds.
func (b Backlog) Age() time.Duration { return time.Duration(b.Seconds * float64(time.Second)) }

// Measure returns the backlog, and the log's state after it.
func Measure(ctx context.Context, log *store.Log) (backlog Backlog, state *store.State, err error) {
	state, err = log.Do(ctx, store.Call{Action: "measure", Result: &backlog})
	return backlog, state, err
}

// awaitPrimary is the step on a standby, which can only tell how far a server on the primary has come.
func (c *Capture) awaitPrimary(ctx context.Context) (store.Progress, error) {
	const patience = 5 * time.Second
	began := time.Now()
	backlog, state, err := Measure(ctx, c.log)
	if err != nil {
		return store.Progress{}, err
	}
	if backlog.Age() > patience && state.Now()-state.Head.At > patience.Microseconds() {
		return store.Progress{}, pgread.Blocked("commits wait on this standby; a pgfeed server must run on the primary")
	}
	return store.Progress{SettledAt: began.Add(-backlog.Age())}, nil
}
