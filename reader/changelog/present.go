package changelog

import (
	"slices"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// A tail's notices and commits have these keys. Neither can be a table's name or an op.
const (
	noticeKey = "!notice"
	commitKey = "!commit"
)

func (s *stream) Filter() reader.Filter {
	always := []string{noticeKey}
	if s.included.has(includeCommits) {
		always = append(always, commitKey)
	}
	shared := s.logFilter().InMemory()
	for _, key := range always {
		shared = filter.WithKey(shared, key)
	}
	if s.rows != nil {
		shared.Selection, shared.Index = s.filter.Selection(), s.rows.index(always)
	}
	if match := shared.Match; match != nil {
		shared.Match = func(event *reader.Event) bool { return event.Type != typeChange || match(event) }
	}
	shared.Present = s.presentShared
	return shared
}

// presentShared leaves to the stream's own read what the tail's events cannot
// settle: the errors for a loss and for missing old values, masks, and changes of schema, which joining the tail may have skipped.
func (s *stream) presentShared(from, to reader.Cursor, picked []*reader.Event) (messages []*reader.Event, end reader.Cursor, ok bool) {
	if s.included&^includeResets == 0 && s.rows == nil && s.masks == nil && !slices.ContainsFunc(picked, isNotChange) {
		return picked, plainCursor(to), true
	}
	// This source has made both cursors.
	before, _ := decodePosition(from)
	after, _ := decodePosition(to)
	if s.followsSchema() && after.noticedAt > before.through() || slices.ContainsFunc(picked, s.mustReadItself) {
		return nil, from, false
	}
	messages, after = s.present(before, after, to.Final, picked)
	return messages, after.cursor(to.Final), true
}

func isNotChange(event *reader.Event) bool { return event.Type != typeChange }

// mustReadItself reports whether this stream cannot take an event from a tail.
func (s *stream) mustReadItself(event *reader.Event) bool {
	if change, isChange := event.Value.(*Change); isChange {
		_, isMasked := s.masks.of(change.Table, change.WrittenAt.UnixMicro())
		return isMasked || s.rows != nil && change.entry.change.lacksOld()
	}
	loss, isLoss := event.Value.(Loss)
	return isLoss && s.concerns(loss.Table) && !s.included.has(includeResets)
}

// present turns the events between two positions into this stream's messages, and the second position into its own.
func (s *stream) present(from, to position, head int64, events []*reader.Event) (messages []*reader.Event, end position) {
	p := presenter{stream: s, at: from, head: head, messages: make([]*reader.Event, 0, len(events)+1)}
	for _, event := range events {
		switch value := event.Value.(type) {
		case *Change:
			if seen := s.see(value.entry); seen != nil {
				p.addChange(seen)
			}
		case Loss:
			p.addNotice(event, value.tx, s.included.has(includeResets) && s.concerns(value.Table))
		case Schema:
			p.addNotice(event, value.tx, s.included.has(includeSchema) && s.concerns(value.Table))
		}
	}
	p.enter(to.openTx)
	return p.messages, s.own(to, p.at)
}

// own returns a position with no more in it than the stream needs.
func (s *stream) own(shared, last position) position {
	shared.openTx, shared.noticedAt = last.openTx, max(shared.noticedAt, last.noticedAt)
	if !s.included.has(includeCommits) {
		shared.openTx = 0
	}
	if !s.followsSchema() || shared.noticedAt <= shared.micros {
		shared.noticedAt = 0
	}
	return shared
}

// presenter gathers a stream's messages. Its position's openTx is the transaction whose commit has yet to be sent.
type presenter struct {
	stream   *stream
	at       position
	head     int64
	messages []*reader.Event
	// last is the entry at the position, if there is one.
	last *entry
}

// enter adds the commit that is due before anything of another transaction.
func (p *presenter) enter(tx int64) {
	ended := p.at.openTx
	if ended == 0 || ended == tx {
		return
	}
	p.at.openTx = 0
	switch {
	case !p.stream.included.has(includeCommits):
	case p.last != nil:
		p.messages = append(p.messages, p.last.commitEvent())
	default:
		p.messages = append(p.messages, newMessage(typeCommit, p.at.cursor(p.head), Commit{Tx: ended}))
	}
}

func (p *presenter) addChange(e *entry) {
	p.enter(e.change.Tx)
	p.messages = append(p.messages, e.event(p.stream.included))
	p.at, p.last = e.at, e
	p.at.openTx = e.change.Tx
}

func (p *presenter) addNotice(event *reader.Event, tx int64, isWanted bool) {
	p.enter(tx)
	after, _ := decodePosition(event.Cursor) // This source has made it.
	p.at, p.last = p.stream.own(after, p.at), nil
	if isWanted {
		p.messages = append(p.messages, event.WithCursor(p.at.cursor(p.head)))
	}
}
