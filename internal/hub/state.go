package hub

// state is what a subscription is doing. It changes only in [Subscription.enter].
//
//	behind    → following, if the tail's buffer continues its cursor; else reading
//	reading   → behind, if the read left more to read; else waiting
//	waiting   → following, or reading once the tail has made a pass
//	following → behind, if the buffer has moved on without it; reading, if the source asks for that
//
// Any state leads to ended, which is the last.
type state uint8

const (
	// behind means that there may be events to read, and no read is under way.
	behind state = iota
	// reading means that a read of its own is under way.
	reading
	// waiting means that its last read found nothing more, or failed. The tail's
	// next pass says when to try again.
	waiting
	// following means that the tail's buffer continues its cursor, so it has a bookmark there.
	following
	// ended means that it has failed or been closed, and that err says which.
	ended
)

// enter gives back what the old state held and takes what the new one needs, but for the bookmark, which join has got.
// The caller holds the subscription's mutex.
func (s *Subscription) enter(next state) {
	switch s.state {
	case reading:
		s.hub.turns.Withdraw(s.read.ticket)
		s.read = nil
	case waiting:
		s.tail.stopAwaitingPass(s)
	case following:
		s.tail.leave(s.bookmark)
		s.bookmark = nil
	}

	s.state = next
	switch next {
	case reading:
		s.read = s.beginChunk()
	case following:
		s.watchdog.End(nil)
		s.catchUp = catchUp{}
		s.hub.reserveChunk(&s.reservedBytes, 0)
		s.setTier(tierBuffer)
	case ended:
		s.hub.subscriptions.remove(s)
		s.tail.removeUser()
		s.hub.reserveChunk(&s.reservedBytes, 0)
		s.setTier(tierNone)
	}
}

// end makes err the answer to every later call, unless the subscription has ended already.
func (s *Subscription) end(err error) {
	if s.state != ended {
		s.err = err
		s.enter(ended)
	}
}

// step does what the present state allows without waiting, and adds any events
// to out. It reports false if only a wake-up can bring more.
func (s *Subscription) step() (advanced bool, err error) {
	if s.hub.hasStopped() {
		return false, ErrShuttingDown
	}
	switch s.state {
	case behind:
		s.joinOrRead()
		return true, nil
	case reading:
		return s.finishRead()
	case waiting:
		return s.checkTail(), nil
	default:
		return s.takeFromTail(), nil
	}
}
