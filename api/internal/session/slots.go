package session

import (
	"net"

	"github.com/pgfeed/pgfeed/internal/hub"
)

// takeSlot gives a stream the session's own slot if that is free, and otherwise a new one.
// It keeps it from one attempt to the next.
func (st *Stream) takeSlot() (*hub.Slot, error) {
	s := st.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if st.isStopped || s.state != serving {
		return nil, net.ErrClosed
	}
	if !st.hasSlot && s.slotsInUse() == len(s.slots) {
		slot, err := s.engine.Hub.Reserve(s.bearer.Limit(s.ctx))
		if err != nil {
			return nil, err
		}
		s.slots = append(s.slots, slot)
	}
	// Slots only count, so any of the session's will do.
	st.hasSlot = true
	return s.slots[0], nil
}

func (s *Session) slotsInUse() (count int) {
	for _, stream := range s.streams {
		if stream.hasSlot {
			count++
		}
	}
	return count
}

// releaseSpareSlots leaves a session that is serving at least one, so that the
// hub's cap also bounds idle connections. The caller holds the session's mutex.
func (s *Session) releaseSpareSlots() {
	kept := 0
	if s.state == serving {
		kept = max(1, s.slotsInUse())
	}
	for _, slot := range s.slots[kept:] {
		slot.Release()
	}
	s.slots = s.slots[:kept]
}
