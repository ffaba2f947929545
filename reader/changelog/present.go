package changelog

import (
	"iter"
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// presenter gathers a stream's messages, from the log or from a tail. Its position's openTx is the transaction whose commit has yet to be sent.
type presenter struct {
	stream   *subscriber
	state    *store.State
	at       position
	messages []*driver.Event
	// last is the change at the position, if there is one.
	last *entry
	// room is the bytes that a read has left, and madeBytes what it has added to the present block.
	room, madeBytes int
	// obstacle is why the stream cannot have the next entry.
	obstacle error
	// isStopped says that its guard does not let it have that.
	isStopped bool
}

func (s *subscriber) newPresenter(state *store.State, from position) *presenter {
	return &presenter{stream: s, state: state, at: from}
}

// visit implements [visitor].
func (p *presenter) visit(b *store.Block, from, to int) (next int, goesOn bool) {
	s := p.stream
	defer func() {
		s.source.log.Charge(b, p.madeBytes)
		p.madeBytes = 0
	}()
	for i := range s.candidates(b, from, to) {
		stored := &b.Entries[i]
		if s.guard.stopsAt(stored) {
			p.isStopped = true
			return i, false
		}
		if !s.concerns(stored.Table) {
			continue
		}
		if p.obstacle = s.obstacleAt(p.state, stored); p.obstacle != nil {
			return i, false
		}
		if stored.Notice != nil {
			// The filter must then be fitted to the new shape.
			if p.addNotice(stored); s.rows != nil && stored.Kind == segment.Reshape {
				return i + 1, false
			}
		} else if op := s.see(stored); op != "" {
			p.addChange(entryOf(p.state, b, i), op)
		}
		if p.room <= 0 || len(p.messages) >= s.source.options.HistoryRows {
			return i + 1, false
		}
	}
	return to, true
}

// candidates yields the indexes of the notices, and of all the changes that the stream may get.
func (s *subscriber) candidates(b *store.Block, from, to int) iter.Seq[int] {
	return func(yield func(int) bool) {
		var positions *filter.Positions
		if s.rows != nil && s.rows.keys != nil {
			positions = s.source.log.Index(b, s.rows.maker.Name(), s.rows.appendKeys)
		}
		if positions == nil {
			for i := from; i < to; i++ {
				if !yield(i) {
					return
				}
			}
			return
		}
		for _, i := range positions.Find(nil, s.rows.keys, b.Notices) {
			if int(i) >= from && (int(i) >= to || !yield(int(i))) {
				return
			}
		}
	}
}

// obstacleAt returns the error that ends the stream before an entry of one of its tables, or nil.
func (s *subscriber) obstacleAt(state *store.State, stored *segment.Entry) error {
	switch {
	case stored.Notice == nil && s.rows == nil:
	case stored.Notice == nil && stored.LacksOld():
		return lacksOldValues(stored.Seq)
	case stored.Notice == nil:
		return s.rows.of(stored.Table).err
	case s.included.Has(driver.IncludeResets):
	case stored.Kind == segment.Loss:
		return lost(state, stored.Table, stored.Notice.Reason, stored.At)
	case s.isCopy && stored.Notice.ChangesRows:
		return altered(state, stored)
	}
	return nil
}

// see returns the op as which the stream gets a change of one of its tables, or "" if it does not.
func (s *subscriber) see(stored *segment.Entry) string {
	op := opNames[stored.Kind]
	if s.rows != nil {
		bound := s.rows.of(stored.Table)
		switch was, is := bound.passes(stored.Old), bound.passes(stored.Data); {
		case !was && !is:
			return ""
		case op == opUpdate && !was:
			op = opInsert
		// In the log of format 2, an insert has an old row if the writer's own trigger has put it in that one's place.
		case !is:
			op = opDelete
		}
	}
	if list := s.filter.In(ops); list != nil && !slices.Contains(list.Canonical(), op) {
		return ""
	}
	return op
}

func (p *presenter) add(message *driver.Event) {
	p.messages, p.room = append(p.messages, message), p.room-len(message.JSON)
}

func (p *presenter) cursor() reader.Cursor { return p.stream.own(p.at).cursor(p.state.Head.Seq) }

// own returns a position with no more in it than the stream needs.
func (s *subscriber) own(at position) position {
	if at.isCopy, at.noticedAt = s.isCopy, 0; !s.included.Has(driver.IncludeCommits) {
		at.openTx = 0
	}
	return at
}

// enter adds the commit that is due before anything of another transaction.
func (p *presenter) enter(tx int64) {
	ended := p.at.openTx
	if ended == 0 || ended == tx {
		return
	}
	p.at.openTx = 0
	create := func() *driver.Event { return newMessage(typeCommit, p.cursor(), Commit{Tx: ended}) }
	switch {
	case !p.stream.included.Has(driver.IncludeCommits):
	case p.last != nil && !p.stream.isCopy:
		p.add(once(&p.last.other().commit, create))
	default:
		p.add(create())
	}
}

// addChange takes nil for a change that nobody gets.
func (p *presenter) addChange(e *entry, op string) {
	if e != nil && p.stream.rows != nil {
		e = e.showing(p.stream.rows.of(e.stored.Table).shown)
	}
	if e == nil || op == opUpdate && e.showsNoChange {
		return
	}
	p.enter(e.stored.Tx)
	event := e.as(op).event(p.stream.form(), &p.madeBytes)
	p.add(event)
	p.at, p.last = position{mark: mark{e.stored.Seq, e.stored.At, event.Cursor.Branch}, openTx: e.stored.Tx}, e
}

func (p *presenter) addNotice(stored *segment.Entry) {
	s := p.stream
	p.enter(stored.Tx)
	p.at.mark, p.last = positionOf(segment.Position{Seq: stored.Seq, At: stored.At, Generation: stored.Generation}).mark, nil
	switch {
	case stored.Kind == segment.Loss, s.included.Has(driver.IncludeSchema) && stored.Notice.Columns != nil:
		p.add(noticeMessage(p.state, stored, s.rows.columnsOf(stored.Table), p.cursor()))
	case s.isCopy && stored.Notice.ChangesRows:
		p.add(newMessage(typeReset, p.cursor(), Loss{Table: stored.Table, Reason: alteredReason, Generation: stored.Generation}))
	}
}

// finish moves on to a position before which the stream has had all its messages, and returns it as the stream's own.
func (p *presenter) finish(end position) position {
	p.enter(end.openTx)
	if end.micros > p.at.micros {
		p.at.mark = end.mark
	}
	return p.stream.own(p.at)
}
