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
	"github.com/pgfeed/pgfeed/internal/filter"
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
	r.queues = queue.New(r.feed.State, fanout.New(r.feed.Pool, r.feed.Source, fanout.Options{Logger: options.Logger}), options)
	var existing []queue.Status
	if !r.isBare {
		var err error
		if existing, err = r.queues.List(ctx); err != nil && r.feed.Queues != nil {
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
		if err := r.alignQueue(ctx, wanted, found, isBehind); err != nil {
			failures = errors.Join(failures, fmt.Errorf("queue %s: %w", wanted.Name, err))
		}
	}
	for _, q := range existing {
		if !q.Anonymous && !slices.ContainsFunc(r.feed.Queues, func(wanted Queue) bool { return wanted.Name == q.ID }) {
			removals = append(removals, removal{
				what: "the queue " + q.ID, step: fmt.Sprintf("delete the queue %s, with its items (%d)", q.ID, q.Depth+q.Parked), key: "queues", isOpen: r.feed.Queues == nil,
				work: func() error { return r.queues.Delete(ctx, q.ID) },
			})
		}
	}
	return removals, failures
}

func (r *Run) alignQueue(ctx context.Context, wanted Queue, found *queue.Status, isBehind bool) error {
	if found != nil && found.Error != nil && !found.Stalled {
		r.say("the queue %s gets no items until `pgfeed queue resume`: %s", wanted.Name, found.Error.Message)
	}
	switch {
	case found == nil && wanted.Request == nil:
		return errors.New("it does not exist; give it a request")
	case wanted.Request == nil:
		return nil
	case found == nil:
		r.noteNamesake(ctx, wanted.Name)
		return r.Do(func() error {
			_, err := r.queues.Create(ctx, wanted.Name, wanted.Request)
			if refusal, ok := errors.AsType[*reader.Error](err); ok && refusal.Same {
				return nil
			}
			return err
		}, "make the queue "+wanted.Name)
	}
	differences, change, err := r.queues.Compare(ctx, wanted.Name, wanted.Request)
	if refusal, ok := errors.AsType[*reader.Error](err); ok && isBehind && refusal.Code == reader.CodeBadRequest {
		return r.Do(nil, fmt.Sprintf("change the queue %s, if the steps above mend this: %s", wanted.Name, refusal.Message))
	} else if err != nil {
		return err
	}
	var steps []string
	for _, difference := range differences {
		steps = append(steps, fmt.Sprintf("in the queue %s, %s", wanted.Name, describe(difference)))
	}
	return r.Do(func() error { return r.queues.Change(ctx, wanted.Name, change) }, steps...)
}

// noteNamesake tells of a queue that stays behind when its feed is given another name.
func (r *Run) noteNamesake(ctx context.Context, name string) {
	feeds, _ := queue.Inspect(ctx, r.feed.State, r.feed.Source.Kind()) // Before the first install there are none.
	for _, feed := range feeds {
		for _, q := range feed.Queues {
			if q.ID == name && !slices.Contains(r.Names, feed.Name) {
				r.say("the feed %s, which the file lacks, has a queue %s too; that one keeps its items (%d), and only a feed of that name delivers them", feed.Name, name, q.Depth+q.Parked)
			}
		}
	}
}

// checkUnneeded refuses to prune a table that a queue which stays has in its filter. That would end the queue.
func (r *Run) checkUnneeded(ctx context.Context, tables []removal) error {
	if !r.Prune || r.isBare || len(tables) == 0 || tables[0].isOpen {
		return nil
	}
	existing, err := r.queues.List(ctx)
	if r.feed.Queues == nil && err != nil {
		// The feed keeps no queues.
		return nil
	}
	for _, q := range existing {
		i := slices.IndexFunc(r.feed.Queues, func(wanted Queue) bool { return wanted.Name == q.ID })
		// A check has not given a queue its new request.
		if q.Anonymous || i < 0 && r.feed.Queues != nil || i >= 0 && r.Check && r.Differences > 0 {
			continue
		}
		for _, one := range tables {
			if q.Filter != nil && slices.Contains((*q.Filter)[filter.NameTables], one.table) {
				return fmt.Errorf("nothing is pruned, since the queue %s needs the table %s; list the table, or take it out of the queue", q.ID, one.table)
			}
		}
	}
	return err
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
