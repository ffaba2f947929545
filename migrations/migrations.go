// Package migrations installs and removes what pgfeed keeps in a database: the
// schema pgfeed, a trigger for each source, and the publication pgfeed.
//
// Each of its transactions waits 100 ms for a lock, and is tried again until it
// gets it. Postgres ends a statement after 2 minutes, and a transaction whose
// client has been silent for 3 seconds.
package migrations

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/schema"
)

// Each folder is a set, as package schema describes.
//
//go:embed */*.sql */functions/*.sql
var files embed.FS

// steps are the parts of numbered migrations that SQL cannot do.
var steps = map[Set]map[int]schema.Step{
	Queues: {4: splitFilters, 6: fillEventIDs},
	Table:  {17: convertLog},
}

func init() {
	folders, _ := files.ReadDir(".") // The embedded root always exists.
	for _, folder := range folders {
		schema.Register(schema.Load(files, folder.Name(), steps[Set(folder.Name())]))
	}
}

// Set names the migrations of one source, or those of the queues.
type Set string

const (
	// Memento notifies when the master writer's head or irreversible block moves.
	Memento Set = "memento"
	// IOTA notifies once for each checkpoint, unless the indexer does.
	IOTA Set = "iota"
	// Table is the change log of tracked tables.
	Table Set = "table"
	// Indexer notifies when the table [Options.CommitTable] is written.
	Indexer Set = "indexer"
	// Queues is shared by the sources, and may be in a database of its own.
	Queues Set = "queues"
)

// Options are the choices of [UpWith].
type Options struct {
	// WAL installs for servers that wake from the WAL. It needs the publication, and takes away the trigger that notifies.
	WAL bool
	// Poll installs for servers that poll. It takes away the trigger that notifies, and leaves the publication as it is.
	Poll bool
	// CommitTable is the table that gets the trigger, named as in SQL, for a set that does not know it.
	CommitTable string
	// AllowPublications names publications that pgfeed's tables may join, because
	// every logical replica that subscribes to them already has those tables.
	AllowPublications []string
	// Progress, unless it is nil, hears how many changes a long conversion of the log has done, about once a second.
	Progress func(done, total int64)
}

// Up brings a set up to date, with the trigger that notifies and, where the
// role may, the publication. It is safe to repeat and to run twice at once.
// Servers of an earlier release fail from then on, and a database of a newer one is refused.
//
// It refuses to install a new set whose tables would join a publication FOR ALL
// TABLES or of the schema pgfeed, since that stops a logical replica. See [UpWith].
func Up(ctx context.Context, pool *pgxpool.Pool, set Set) error {
	return UpWith(ctx, pool, set, Options{})
}

// UpWith is [Up] with options.
func UpWith(ctx context.Context, pool *pgxpool.Pool, set Set, options Options) error {
	return set.migrate(func(s *schema.Set) error { return s.Up(ctx, pool, schema.Options(options)) })
}

// Down removes a set with all that it holds, and the schema with the last one.
func Down(ctx context.Context, pool *pgxpool.Pool, set Set) error {
	return set.migrate(func(s *schema.Set) error { return s.Down(ctx, pool) })
}

func (set Set) migrate(apply func(*schema.Set) error) error {
	s := schema.Of(set)
	if s == nil {
		return fmt.Errorf("migrate %s: there is no such set", set)
	}
	if err := apply(s); err != nil {
		return fmt.Errorf("migrate %s: %w", set, err)
	}
	return nil
}
