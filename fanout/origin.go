package fanout

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/pgfeed/pgfeed/reader"
)

// Origin names the source's database, and its chain where a database can have several. A standby has its primary's.
func (h *Hub) Origin(ctx context.Context) (string, error) {
	var database string
	err := h.pool.QueryRow(ctx, "SELECT system_identifier || ' ' || current_database() FROM pg_control_system()").Scan(&database)
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(database+" "+reader.TraitsOf(h.source).Chain))), h.forClient(err)
}

// Holds reports whether the source has the history that led to a cursor, and can go on from there.
// A cursor that stands on no event shows nothing, and counts only with orBlank.
func (h *Hub) Holds(ctx context.Context, cursor string, orBlank bool) (bool, error) {
	opened, err := h.open(ctx, reader.Request{"cursor": {cursor}}, forStorage)
	if err != nil && reader.Classify(err) == reader.LostPosition {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	start := opened.start.batch
	return start.State != reader.Ahead && start.State != reader.Held && (orBlank || !start.IsBlank), nil
}
