package filter

import (
	"iter"
	"maps"
	"slices"
)

// Positions finds the events of one list by their keys.
type Positions struct {
	// lastByKey leads to the last of a key's entries in matches, which are linked
	// backwards. So the index needs no allocation for each key.
	lastByKey map[string]int32
	matches   []keyMatch
}

// keyMatch is one event that has a key. Previous is -1 for the key's first.
type keyMatch struct {
	event, previous int32
}

// NewPositions has room for some keys.
func NewPositions(keys int) Positions {
	return Positions{lastByKey: make(map[string]int32, keys/2), matches: make([]keyMatch, 0, keys)}
}

// Add takes the events in order.
func (x *Positions) Add(keys []string, event int32) {
	for _, key := range keys {
		previous, known := x.lastByKey[key]
		if !known {
			previous = -1
		} else if x.matches[previous].event == event {
			continue
		}
		x.lastByKey[key] = int32(len(x.matches))
		x.matches = append(x.matches, keyMatch{event: event, previous: previous})
	}
}

// Find returns the events that have one of the keys, and some others, in order.
func (x *Positions) Find(found []int32, keys Keys, others []int32) []int32 {
	if len(keys) <= len(x.lastByKey) {
		for _, key := range keys {
			if last, has := x.lastByKey[key]; has {
				found = x.appendLinked(found, last)
			}
		}
	} else {
		for key, last := range x.lastByKey {
			if keys.Has(key) {
				found = x.appendLinked(found, last)
			}
		}
	}
	if len(keys) == 1 && others == nil {
		slices.Reverse(found)
		return found
	}
	found = append(found, others...)
	slices.Sort(found)
	return slices.Compact(found)
}

func (x *Positions) appendLinked(found []int32, last int32) []int32 {
	for at := last; at >= 0; at = x.matches[at].previous {
		found = append(found, x.matches[at].event)
	}
	return found
}

// Keys returns each key that an event has.
func (x *Positions) Keys() iter.Seq[string] { return maps.Keys(x.lastByKey) }

// Bytes is roughly the memory that it takes.
func (x *Positions) Bytes() (bytes int) {
	const overhead = 96
	for key := range x.lastByKey {
		bytes += len(key)
	}
	return bytes + overhead*len(x.matches)
}
