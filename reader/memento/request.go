package memento

import (
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// request is a checked subscription. With no cursor and none of its starts, it starts now.
type request struct {
	filter.Finality
	filter filter.Filter

	startBlock *int64
	fromOldest bool
}

func (s *stream) parse(raw reader.Request) (err error) {
	if err := raw.Check(append(fields.Names(), "irreversible", "confirmations", "start_block")...); err != nil {
		return err
	}
	s.filter, err = fields.Parse(raw)
	if err != nil {
		return err
	}
	if err := checkWhere(s.filter); err != nil {
		return err
	}
	s.Finality, err = filter.ParseFinality(raw)
	if err != nil {
		return err
	}
	resumes, err := s.Resume(raw, cursorSource)
	if resumes || err != nil {
		return err
	}
	s.startBlock, s.fromOldest, err = pgread.BlockStart(raw)
	return err
}
