package hub

import "slices"

// keyIndex finds the events of one batch by their keys.
type keyIndex struct {
	// lastByKey leads to the last of a key's entries in matches, which are linked
	// backwards. So the index needs no allocation for each key.
	lastByKey map[string]int32
	matches   []keyMatch
}

// keyMatch is one event that has a key. Previous is -1 for the key's first.
type keyMatch struct {
	event, previous int32
}

func newKeyIndex(keys int) keyIndex {
	return keyIndex{lastByKey: make(map[string]int32, keys/2), matches: make([]keyMatch, 0, keys)}
}

// add takes the events in order.
func (x *keyIndex) add(keys []string, event int32) {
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

// find returns the events that have one of the keys, and the given forks, in order.
func (x *keyIndex) find(found []int32, keys map[string]struct{}, forks []int32) []int32 {
	if len(keys) <= len(x.lastByKey) {
		for key := range keys {
			if last, has := x.lastByKey[key]; has {
				found = x.appendLinked(found, last)
			}
		}
	} else {
		for key, last := range x.lastByKey {
			if _, wanted := keys[key]; wanted {
				found = x.appendLinked(found, last)
			}
		}
	}
	if len(keys) == 1 && forks == nil {
		slices.Reverse(found)
		return found
	}
	found = append(found, forks...)
	slices.Sort(found)
	return slices.Compact(found)
}

func (x *keyIndex) appendLinked(found []int32, last int32) []int32 {
	for at := last; at >= 0; at = x.matches[at].previous {
		found = append(found, x.matches[at].event)
	}
	return found
}
