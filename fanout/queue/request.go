package queue

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
)

const (
	nameInclude       = "include"
	nameCursor        = "cursor"
	nameOps           = "ops"
	nameEndAt         = "end_at"
	nameConfirmations = "confirmations"
	wherePrefix       = "where."
)

// checkForQueue refuses what only a stream can have.
func checkForQueue(request reader.Request) error {
	if _, given := request[nameEndAt]; given {
		return reader.BadRequest(nameEndAt, "only a stream has an end; leave it out")
	}
	lists, err := request.Lists(nameInclude)
	if slices.ContainsFunc(lists[nameInclude], func(typed string) bool { return strings.EqualFold(typed, "commits") }) {
		return reader.BadRequest(nameInclude, "a queue's items are settled one by one, so it cannot have commits; each change has its tx")
	}
	return err
}

// findStart has the source check a request. It returns where that starts, and its filter in canonical form, which keeps its meaning whatever is tracked later.
func (s *Store) findStart(ctx context.Context, request reader.Request) (start reader.Cursor, filter reader.Request, err error) {
	if err := checkForQueue(request); err != nil {
		return reader.Cursor{}, nil, err
	}
	subscription, err := s.hub.SubscribeFinal(ctx, request)
	if err != nil {
		return reader.Cursor{}, nil, err
	}
	defer subscription.Close()
	greeting, err := subscription.Next(ctx)
	if err != nil {
		return reader.Cursor{}, nil, err
	}
	return greeting[0].Cursor, withInclusions(subscription.Selection(), request), nil
}

// filterOf leaves out a request's start, and spells the rest as far as the source can without its database.
func (s *Store) filterOf(request reader.Request) (reader.Request, error) {
	opened, err := s.hub.Source().Open(request)
	if err != nil {
		return nil, err
	}
	return withInclusions(opened.Filter().Selection, request), nil
}

func withInclusions(selection reader.Selection, request reader.Request) reader.Request {
	filter := selection.Request()
	lists, _ := request.Lists(nameInclude) // The source has checked it.
	for i, typed := range lists[nameInclude] {
		lists[nameInclude][i] = strings.ToLower(typed)
	}
	maps.Copy(filter, reader.NewSelection(lists).Request())
	return filter
}

// resolve gives the names in a stored filter the meaning that they had first. If it cannot, whatever uses the filter says why.
func (s *Store) resolve(ctx context.Context, filter reader.Request) reader.Request {
	if resolved, err := s.hub.Resolve(ctx, filter); err == nil {
		return resolved
	}
	return filter
}

// merge returns a request with some of its names replaced.
func merge(request, replaced reader.Request) reader.Request {
	merged := reader.Request{}
	maps.Copy(merged, request)
	maps.Copy(merged, replaced)
	return merged
}

func isSame(a, b reader.Request) bool { return maps.EqualFunc(a, b, slices.Equal) }

// copyName gives a request the values that another has for one name, or none if that lacks it.
func copyName(request, from reader.Request, name string) {
	if request[name] = from[name]; request[name] == nil {
		delete(request, name)
	}
}
