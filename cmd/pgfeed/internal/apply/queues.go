package apply

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/reader"
)

// Queue is an entry for one. Without a request, the queue must exist, and stays as it is.
type Queue struct {
	Name    string
	Request reader.Request
}

// alignQueues returns the removals of the queues that are not listed. It leaves out anonymous ones, which go by themselves.
func (r *Run) alignQueues(ctx context.Context) (removals []removal, failures error) {
	if r.feed.Queues == nil && !r.Prune {
		return nil, nil
	}
	options := r.feed.QueueOptions
	options.Logger = slog.New(slog.DiscardHandler)
	store := queue.New(r.feed.State, fanout.New(r.feed.Pool, r.feed.Source, fanout.Options{Logger: options.Logger}), options)
	var existing []queue.Status
	if !r.isBare {
		var err error
		if existing, err = store.List(ctx); err != nil && r.feed.Queues != nil {
			return nil, err
		}
	}
	// A check cannot compare a filter on a table that it has only said it would track.
	isBehind := r.Check && r.Differences > 0
	for _, wanted := range r.feed.Queues {
		var found *queue.Status
		if i := slices.IndexFunc(existing, func(q queue.Status) bool { return q.ID == wanted.Name }); i >= 0 {
			found = &existing[i]
		}
		if err := r.alignQueue(ctx, store, wanted, found, isBehind); err != nil {
			failures = errors.Join(failures, fmt.Errorf("queue %s: %w", wanted.Name, err))
		}
	}
	for _, q := range existing {
		if !q.Anonymous && !slices.ContainsFunc(r.feed.Queues, func(wanted Queue) bool { return wanted.Name == q.ID }) {
			removals = append(removals, removal{
				what: "the queue " + q.ID, step: fmt.Sprintf("delete the queue %s, with its items (%d)", q.ID, q.Depth+q.Parked), key: "queues", isOpen: r.feed.Queues == nil,
				work: func() error { return store.Delete(ctx, q.ID) },
			})
		}
	}
	return removals, failures
}

func (r *Run) alignQueue(ctx context.Context, store *queue.Store, wanted Queue, found *queue.Status, isBehind bool) error {
	if found != nil && found.Error != nil && !found.Stalled {
		r.say("the queue %s gets no items until `pgfeed queue resume`: %s", wanted.Name, found.Error.Message)
	}
	switch {
	case found == nil && wanted.Request == nil:
		return errors.New("it does not exist; give it a request")
	case wanted.Request == nil:
		return nil
	case found == nil:
		return r.Do(func() error {
			_, err := store.Create(ctx, wanted.Name, wanted.Request)
			if refusal, ok := errors.AsType[*reader.Error](err); ok && refusal.Same {
				return nil
			}
			return err
		}, "make the queue "+wanted.Name)
	}
	differences, change, err := store.Compare(ctx, wanted.Name, wanted.Request)
	if refusal, ok := errors.AsType[*reader.Error](err); ok && isBehind && refusal.Code == reader.CodeBadRequest {
		return r.Do(nil, fmt.Sprintf("change the queue %s, if the steps above mend this: %s", wanted.Name, refusal.Message))
	} else if err != nil {
		return err
	}
	var steps []string
	for _, difference := range differences {
		steps = append(steps, fmt.Sprintf("in the queue %s, %s", wanted.Name, describe(difference)))
	}
	return r.Do(func() error { return store.Change(ctx, wanted.Name, change) }, steps...)
}

func describe(d queue.Difference) string {
	switch {
	case d.Wanted == nil:
		return fmt.Sprintf("remove %s=%s", d.Name, shorten(d.Has))
	case d.Has == nil:
		return fmt.Sprintf("add %s=%s", d.Name, shorten(d.Wanted))
	}
	return fmt.Sprintf("change %s from %s to %s", d.Name, shorten(d.Has), shorten(d.Wanted))
}

func shorten(values []string) string {
	const most = 8
	if len(values) > most {
		return fmt.Sprintf("%.200s and %d more", strings.Join(values[:most], ","), len(values)-most)
	}
	return fmt.Sprintf("%.200s", strings.Join(values, ","))
}
