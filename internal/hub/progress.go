package hub

import (
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// progress decides when a subscriber is told where it stands: on reaching the
// tip, when a stall begins or ends, after a silence, and unless it is quiet,
// when something that it has received becomes final.
type progress struct {
	// tracksFinality is false for a quiet stream, and for one that has only final events.
	tracksFinality bool
	unfinal        unfinalBlocks
	// These are as the last report had them.
	toldLive, toldStalled bool
}

func (s *Subscription) awaited() milestones {
	awaited := milestones{final: s.progress.unfinal.lowest(), tip: !s.progress.toldLive, pass: s.syncs.awaitedPass()}
	if awaited.final == 0 && s.ending != nil {
		awaited.final = s.ending.last
	}
	return awaited
}

func (s *Subscription) startProgress(quiet bool) {
	s.heartbeat.limit = sweepsPerHeartbeat
	if quiet {
		s.heartbeat.limit *= quietHeartbeats
	}
	s.progress.tracksFinality = s.tail.reversible && !quiet
	// A client that resumes within a block has had events from it.
	if s.progress.tracksFinality && s.cursor.WholeBlock() < s.cursor.Block {
		s.progress.unfinal = unfinalBlocks{s.cursor.Block}
	}
}

func (s *Subscription) isProgressDue(isStalled bool) bool {
	p := &s.progress
	lowest := p.unfinal.lowest()
	_, final := s.ending.shown(s.cursor)
	return lowest != 0 && lowest <= final ||
		!p.toldLive && s.state != reading && s.isLive() ||
		p.toldStalled != isStalled ||
		s.heartbeat.due.Load()
}

func (s *Subscription) appendProgress() {
	p, stall := &s.progress, s.stall()
	if p.tracksFinality {
		p.unfinal.note(s.out)
	}
	if s.isProgressDue(stall != nil) {
		cursor, final := s.ending.shown(s.cursor)
		report := reader.Progress{Head: s.head, Final: final, Stall: stall}
		report.Live = s.isLive() && report.Stall == nil
		p.unfinal.dropThrough(report.Final)
		p.toldLive, p.toldStalled = report.Live, stall != nil
		s.out = append(s.out, s.tail.encodeProgress(cursor, report))
	}
	if len(s.out) > 0 {
		s.heartbeat.spokeIn.Store(s.hub.subscriptions.sweeps.Load())
		if s.heartbeat.due.Load() && s.out[len(s.out)-1].Type == reader.TypeProgress {
			s.heartbeat.due.Store(false)
		}
	}
}

// encodeProgress encodes a message once for all who stand at the tail's end.
func (t *tail) encodeProgress(cursor reader.Cursor, report reader.Progress) *driver.Event {
	last := t.lastProgress.Load()
	if last != nil && last.Cursor == cursor && last.Value.(reader.Progress) == report {
		return last
	}
	event := driver.NewProgress(cursor, report)
	t.lastProgress.Store(event)
	return event
}

// unfinalBlocks are the blocks, rising, from which a subscriber has events that
// it has not been told are final.
type unfinalBlocks []int64

// If finality stalls this long, the latest blocks share one report.
const maxUnfinalBlocks = 1024

func (u unfinalBlocks) lowest() int64 {
	if len(u) == 0 {
		return 0
	}
	return u[0]
}

func (u *unfinalBlocks) note(events []*driver.Event) {
	blocks := *u
	for _, event := range events {
		block, last := event.Cursor.Block, len(blocks)-1
		switch {
		case last >= 0 && blocks[last] == block:
		case event.Type == reader.TypeFork:
			for len(blocks) > 0 && blocks[len(blocks)-1] > block {
				blocks = blocks[:len(blocks)-1]
			}
		case len(blocks) == maxUnfinalBlocks:
			blocks[last] = block
		default:
			blocks = append(blocks, block)
		}
	}
	*u = blocks
}

func (u *unfinalBlocks) dropThrough(final int64) {
	*u = slices.DeleteFunc(*u, func(block int64) bool { return block <= final })
}
