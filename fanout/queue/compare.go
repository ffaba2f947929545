package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/xhit/go-str2duration/v2"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Difference is a filter or a setting in which a queue is not as a request would make it. Either side is nil if it lacks the name.
type Difference struct {
	Name        string
	Has, Wanted []string
}

// Check returns the error that [Store.Create] would give for the form of a name or a request. It asks no database.
func (s *Store) Check(name string, request reader.Request) error {
	_, _, err := s.parseNamed(name, request)
	return err
}

func (s *Store) parseNamed(name string, request reader.Request) (query driver.Query, set settings, err error) {
	set = s.defaultSettings(false)
	subscription, err := set.take(params.Values(request), set)
	if err == nil {
		query, err = s.source.parse(subscription)
	}
	return query, set, cmp.Or(checkName(name), err)
}

// Compare returns how a queue differs from the one that [Store.Create] would make of a request, but for its start, and the
// change that mends that. It fails with [reader.CodeNotFound] only for a request that is well formed.
func (s *Store) Compare(ctx context.Context, name string, request reader.Request) ([]Difference, Change, error) {
	query, set, err := s.parseNamed(name, request)
	if err != nil {
		return nil, Change{}, err
	}
	q, err := s.db.load(ctx, name)
	if err != nil {
		return nil, Change{}, err
	}
	has, err := s.db.latestFilter(ctx, historySQL, q.id)
	if err != nil {
		return nil, Change{}, err
	}
	_, wanted, err := s.source.locate(ctx, driver.Query{Selection: query.Selection})
	if err != nil {
		return nil, Change{}, err
	}
	// A filter that the source no longer takes is compared as it is stored.
	if present, err := s.source.load(ctx, has); err == nil {
		if _, spelled, err := s.source.locate(ctx, driver.Query{Selection: present}); err == nil {
			has = spelled
		}
	}
	has, wanted = merge(params.FromStored(has), q.lists()), merge(params.FromStored(wanted), set.lists())

	var differences []Difference
	change := Change{Set: reader.Request{}}
	for _, name := range slices.Sorted(maps.Keys(merge(has, wanted))) {
		if !slices.Equal(has[name], wanted[name]) {
			differences, change.Set[name] = append(differences, Difference{name, has[name], wanted[name]}), wanted[name]
		}
	}
	return differences, change, nil
}

// lists has the settings as a request would, without those that are off.
func (s settings) lists() params.Values {
	lists := params.Values{}
	for name, text := range map[string]string{
		"exclusive": strconv.FormatBool(s.exclusive), "idle_ttl": str2duration.String(s.idleTTL), "ack_timeout": str2duration.String(s.ackTimeout),
		"max_attempts": strconv.FormatInt(s.maxAttempts, 10), "max_depth": strconv.FormatInt(s.maxDepth, 10), "backoff": s.backoff.String(), "group_by": s.groupBy,
	} {
		if !slices.Contains([]string{"", "0", "0s", "false"}, text) {
			lists[name] = []string{text}
		}
	}
	return lists
}
