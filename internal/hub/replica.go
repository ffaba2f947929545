package hub

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// A replica that fails is left alone by all for this long, and one that has
// nothing more for a stream is left alone by that stream.
const (
	replicaFailurePause = 10 * time.Second
	replicaLagPause     = time.Second
)

// withReplica reads final history from a replica for as long as that gets it
// further. All else is for the source to say: where the data ends, what is
// pruned, and which branch is the chain.
type withReplica struct {
	driver.Reader
	hub     *Hub
	replica driver.Reader

	status  reader.Status
	askedAt time.Time
}

func (r *withReplica) Start(ctx context.Context) (driver.Batch, error) {
	batch, err := r.Reader.Start(ctx)
	r.status = batch.Status
	return batch, err
}

func (r *withReplica) Read(ctx context.Context, after reader.Cursor, maxBytes int) (driver.Batch, error) {
	rested := time.Since(r.askedAt) > replicaLagPause && time.Now().UnixNano() > r.hub.replicaBackAt.Load()
	if rested && after.WholeBlock() < after.Final {
		if batch, further := r.readReplica(ctx, after, maxBytes); further {
			return batch, nil
		}
		r.askedAt = time.Now()
	}
	batch, err := r.Reader.Read(ctx, after, maxBytes)
	if err == nil {
		r.status = batch.Status
	}
	return batch, err
}

func (r *withReplica) readReplica(ctx context.Context, after reader.Cursor, maxBytes int) (batch driver.Batch, further bool) {
	h := r.hub
	// The source must have time left to step in.
	ctx, cancel := context.WithTimeout(ctx, h.options.QueryTimeout/2)
	defer cancel()
	batch, err := r.replica.Read(ctx, after, maxBytes)
	if err != nil && !endsStream(err) {
		h.replicaBackAt.Store(time.Now().Add(replicaFailurePause).UnixNano())
		h.failureLog.Do(func() {
			h.options.Logger.Warn("a read of the history database failed; reading the source", "error", err)
		})
	}
	// A replica that lags behind a new generation may not know which columns are hidden by now.
	if err != nil || batch.End.Compare(after.Place) <= 0 || batch.Status.Generation != r.status.Generation {
		return driver.Batch{}, false
	}
	h.metrics.replicaReads.Inc()
	batch.State, batch.Status.Head = driver.More, max(batch.Status.Head, r.status.Head)
	return batch, true
}
