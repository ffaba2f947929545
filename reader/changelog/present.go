package changelog

import (
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

func (s *subscriber) Matcher() driver.Matcher {
	always := []string{noticeKey}
	if s.included.Has(driver.IncludeCommits) {
		always = append(always, commitKey)
	}
	shared := driver.MatchByKeys(s.logFilter(), fields).WithKeys(always...)
	if s.rows != nil {
		shared.Index = s.rows.index(always)
	}
	if match := shared.Match; match != nil {
		shared.Match = func(event *driver.Event) bool { return event.Type != typeChange || match(event) }
	}
	shared.Present = s.presentShared
	return shared
}

// presentShared leaves to the stream's own read what the tail's events cannot
// settle: the errors for a loss and for missing old values, masks, and changes of schema, which joining the tail may have skipped.
func (s *subscriber) presentShared(from, to reader.Cursor, picked []*driver.Event) (messages []*driver.Event, end reader.Cursor, ok bool) {
	if s.included&^driver.IncludeResets == 0 && s.rows == nil && s.masks == nil && !slices.ContainsFunc(picked, isNotChange) {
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

func isNotChange(event *driver.Event) bool { return event.Type != typeChange }

// mustReadItself reports whether this stream cannot take an event from a tail.
func (s *subscriber) mustReadItself(event *driver.Event) bool {
	if change, isChange := event.Value.(*Change); isChange {
		_, isMasked := s.masks.of(change.Table, change.WrittenAt.UnixMicro())
		return isMasked || s.rows != nil && change.entry.change.lacksOld()
	}
	loss, isLoss := event.Value.(Loss)
	return isLoss && s.concerns(loss.Table) && !s.included.Has(driver.IncludeResets)
}

// present turns the events between two positions into this stream's messages, and the second position into its own.
func (s *subscriber) present(from, to position, head int64, events []*driver.Event) (messages []*driver.Event, end position) {
	p := presenter{stream: s, at: from, head: head, messages: make([]*driver.Event, 0, len(events)+1)}
	for _, event := range events {
		switch value := event.Value.(type) {
		case *Change:
			if seen := s.see(value.entry); seen != nil {
				p.addChange(seen)
			}
		case Loss:
			p.addNotice(event, value.tx, s.included.Has(driver.IncludeResets) && s.concerns(value.Table))
		case Schema:
			p.addNotice(event, value.tx, s.included.Has(driver.IncludeSchema) && s.concerns(value.Table))
		}
	}
	p.enter(to.openTx)
	return p.messages, s.own(to, p.at)
}

// own returns a position with no more in it than the stream needs.
func (s *subscriber) own(shared, last position) position {
	shared.openTx, shared.noticedAt = last.openTx, max(shared.noticedAt, last.noticedAt)
	if !s.included.Has(driver.IncludeCommits) {
		shared.openTx = 0
	}
	return shared.withNotices(s.followsSchema())
}

// presenter gathers a stream's messages. Its position's openTx is the transaction whose commit has yet to be sent.
type presenter struct {
	stream   *subscriber
	at       position
	head     int64
	messages []*driver.Event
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
	case !p.stream.included.Has(driver.IncludeCommits):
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

func (p *presenter) addNotice(event *driver.Event, tx int64, isWanted bool) {
	p.enter(tx)
	after, _ := decodePosition(event.Cursor) // This source has made it.
	p.at, p.last = p.stream.own(after, p.at), nil
	if isWanted {
		p.messages = append(p.messages, event.WithCursor(p.at.cursor(p.head)))
	}
}
