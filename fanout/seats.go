package fanout

import (
	"slices"

	"github.com/pgfeed/pgfeed/reader"
)

// seat is a subscriber's bookmark in a tail, guarded by the tail's mutex. While
// it is not due it stands at the tail's end, and moves with it at no cost.
type seat struct {
	keys map[string]struct{}
	wake bell

	// due says that the buffer may have something for it from spot on.
	due  bool
	spot spot
	// resume is the spot as a cursor, in case the buffer moves on first.
	resume *reader.Cursor
	// expelled says that the tail was restarted without it.
	expelled bool
}

func (s *seat) makeDue(at spot, resume *reader.Cursor) {
	if !s.due {
		s.due, s.spot, s.resume = true, at, resume
		s.wake.ring()
	}
}

type seatSet map[*seat]struct{}

// seats finds the subscribers that a batch concerns, without looking at the rest.
type seats struct {
	all, keyless seatSet
	byKey        map[string][]*seat
	// awaitingFinal has the block whose finality each seat is to be woken for.
	awaitingFinal map[*seat]int64
}

func newSeats() seats {
	return seats{all: seatSet{}, keyless: seatSet{}, byKey: map[string][]*seat{}, awaitingFinal: map[*seat]int64{}}
}

func (s *seats) add(added *seat) {
	s.all[added] = struct{}{}
	if added.keys == nil {
		s.keyless[added] = struct{}{}
	}
	for key := range added.keys {
		s.byKey[key] = append(s.byKey[key], added)
	}
}

func (s *seats) remove(removed *seat) {
	if _, seated := s.all[removed]; !seated {
		return
	}
	delete(s.all, removed)
	delete(s.keyless, removed)
	delete(s.awaitingFinal, removed)
	for key := range removed.keys {
		sharing := s.byKey[key]
		last := len(sharing) - 1
		if last == 0 {
			delete(s.byKey, key)
			continue
		}
		sharing[slices.Index(sharing, removed)], sharing[last] = sharing[last], nil
		s.byKey[key] = sharing[:last]
	}
}

// announce makes the seats due that have a key of the batch. A fork concerns all.
func (s *seats) announce(b *batch, number uint64) {
	at, regardless := spot{batch: number}, s.keyless
	if len(b.forks) > 0 {
		regardless = s.all
	}
	for concerned := range regardless {
		concerned.makeDue(at, b.start)
	}
	for key := range b.byKey {
		for _, concerned := range s.byKey[key] {
			concerned.makeDue(at, b.start)
		}
	}
}

func (s *seats) announceFinal(final int64) {
	for waiting, block := range s.awaitingFinal {
		if block <= final {
			delete(s.awaitingFinal, waiting)
			waiting.wake.ring()
		}
	}
}
