package changelog

import (
	"context"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// formatGuard fails a statement in a database of another format. Every read and every write has it.
var formatGuard = schema.Of(migrations.Table).Guard()

// explain gives a failure its remedy. In another format, a statement may miss a name before its guard is reached.
func (s *source) explain(ctx context.Context, err error) error {
	if pgcode.Is(err, pgcode.NoSuchTable, pgcode.NoSuchColumn, pgcode.NoSuchFunction) {
		if installed, refusal := schema.Of(migrations.Table).Check(ctx, s.pool); installed && refusal != nil {
			return pgread.Blocked("%s", refusal)
		}
	}
	return remedies.Explain(err)
}
