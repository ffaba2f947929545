// Package reader has what a program gets from a stream: events, cursors and errors.
// Each subpackage is one source, and owns its SQL, filters and JSON.
package reader

import (
	"context"
	"time"
)

// Source is a database whose commits can be read as an ordered stream. Only the
// subpackages make sources that a hub can serve. They are safe for concurrent use.
type Source interface {
	// Kind names the sort of source, as in "memento".
	Kind() string
	Traits() Traits
	// Status reports where the database stands.
	Status(ctx context.Context) (Status, error)
}

// Traits are facts about a source. The zero value is the careful assumption.
type Traits struct {
	// Public says that anybody may see its events, as with a blockchain's. Any
	// other source is served only with a token, or where the operator says that it is public.
	Public bool
	// Steady says that it commits all the time, so that an old head means trouble.
	Steady bool
	// Tables are those that its role must be able to read, as far as they exist.
	Tables []string
	// MoreCommitTables are those that some commits write in place of its CommitTable.
	MoreCommitTables []string
	// MayUndoFinal says that a fork can reach below its final block, which is only an estimate.
	MayUndoFinal bool
	// Chain tells it from other sources of its kind in the same database.
	Chain string
}

// Status is where a source stands. Positions count blocks, checkpoints or
// whatever else the source commits as a whole.
type Status struct {
	Head  int64
	Final int64
	// Oldest is the first position that can be read. Only [Source.Status] sets it.
	Oldest int64
	// HeadTime is when the head was produced, or zero before the first commit.
	HeadTime time.Time
	// Generation changes when positions lose their meaning.
	Generation string
	// Backlog is about how many changes have committed and cannot be read yet, and BacklogAge the oldest one's age. Only [Source.Status] sets them.
	Backlog    int64
	BacklogAge time.Duration
	// Capture is "triggers" or "wal" for tables, and Slot is nil unless it is "wal". Only [Source.Status] sets them too.
	Capture string
	Slot    *Slot
}

// Slot is the replication slot from which tables are captured.
type Slot struct {
	Name string `json:"name"`
	// IsRead says that some instance is reading it.
	IsRead bool `json:"active"`
	// HeldBytes is the WAL that Postgres keeps for it. Beyond LimitBytes it is lost, unless that is negative.
	HeldBytes  int64 `json:"held_bytes"`
	LimitBytes int64 `json:"limit_bytes"`
}
