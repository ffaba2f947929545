package driver

import (
	"strconv"
	"time"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Query is a subscription as [Syntax.Parse] has checked it. The zero value asks for every final event from now on.
type Query struct {
	Selection
	Finality Finality
	Start    Start
	// End is nil for a stream that has none.
	End *End
	// Before is nil unless the query wants the newest first. It then gets the events before that place, and up to its start.
	Before *reader.Place
	// Quiet asks for fewer progress messages.
	Quiet bool
	// AskedAt is when its client asked, or zero for now. Starts that have waited share what has been found out since.
	AskedAt time.Time
	// IsForQueue says that a queue stores its events.
	IsForQueue bool

	// ByTable is nil unless access rules have given its tables different filters. Filter then has nothing on a row's data.
	ByTable map[string]filter.Filter
	// Watches are the answers that its grant was made of. With IsPresentOnly they must have held ever since its start.
	Watches []Watch
	// IsPresentOnly says that it must get nothing that was committed before its grant began.
	IsPresentOnly bool
}

// IsReversible reports whether the stream runs above the final block, with forks.
func (q Query) IsReversible() bool { return q.Finality != Final }

// Finality says whether a stream gets blocks that a fork can undo.
type Finality uint8

const (
	// Final has no such blocks.
	Final Finality = iota
	// ReversibleByDefault has them, unless a grant or a queue rules that out.
	ReversibleByDefault
	// Reversible has asked for them.
	Reversible
)

// End is the last position of a stream.
type End struct {
	// IsNow says that it is the head as the stream starts. Position does not count then.
	IsNow    bool
	Position int64
}

// Selection says which events a query gets, and in which form. It is what a queue stores.
type Selection struct {
	Filter  filter.Filter
	Include Include
	// Confirmations is how many blocks must be on top of a final one. It needs a [Confirmer].
	Confirmations int64
}

// Lists returns the selection in canonical form, which is the same for two that were only typed differently.
func (s Selection) Lists() params.Lists {
	lists := s.Filter.Lists()
	if s.Include != 0 {
		lists[NameInclude] = s.Include.names()
	}
	if s.Confirmations > 0 {
		lists[NameConfirmations] = []string{strconv.FormatInt(s.Confirmations, 10)}
	}
	return lists
}

// Include is a set of the words that "include" takes.
type Include uint8

// These are in the order of includeNames.
const (
	IncludeCommits Include = 1 << iota
	IncludeContext
	IncludeOld
	IncludeResets
	IncludeSchema
	IncludeMatches
)

var includeNames = []string{"commits", "context", "old", "resets", "schema", "matches"}

// Has reports whether the set has any of some words.
func (i Include) Has(wanted Include) bool { return i&wanted != 0 }

func (i Include) names() (names []string) {
	for bit, name := range includeNames {
		if i.Has(1 << bit) {
			names = append(names, name)
		}
	}
	return names
}
