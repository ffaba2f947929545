package queue

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"github.com/pgfeed/pgfeed/internal/driver"
)

// Only the first item of a group can be leased. The others are blocked, and a trigger
// unblocks the next when it goes. So no pull looks at an item that it cannot have.
// A change that moves a row is also blocked by one item of another group.

const lockGroupsSQL = `SELECT pg_advisory_xact_lock(pgfeed.groups_lock($1))`

// firstInGroupSQL is the place of a group's first item, or NULL. With BETWEEN, only the index on groups gives that order.
func firstInGroupSQL(group string) string {
	return `(SELECT place FROM pgfeed.queue_items peer WHERE peer.queue = $1 AND peer.group_key BETWEEN ` + group + ` AND ` + group + `
	         ORDER BY peer.group_key, peer.place LIMIT 1)`
}

// Beside those of its own group, an item may have to wait for one other. That is the last change of its row,
// if that is in a third group, as when a row is deleted in one and inserted again in another. Otherwise,
// for a change that moves its row, it is the last item of the group that the row has left.

// itemOrder has, for some events, what decides their order. Each array is nil if it is not needed.
type itemOrder struct {
	groups, rows, earlierGroups [][]byte
	// isFirstOfRow says that none of the events before it changes its row.
	isFirstOfRow []bool
	// follows is the number of the event that it waits for, from 1, or nil.
	follows []*int64
}

const orderColumns = `group_key, row_key, earlier_group, is_first_of_row, follows`

func (o itemOrder) columns() []any {
	return []any{o.groups, o.rows, o.earlierGroups, o.isFirstOfRow, o.follows}
}

func orderOf(grouping driver.Grouping, events []*driver.Event) (o itemOrder) {
	if grouping.Of == nil {
		return o
	}
	found := make([]driver.Group, len(events))
	for i, event := range events {
		found[i] = grouping.Of(event)
		o.groups = append(o.groups, groupKey(found[i].Name))
	}
	if !grouping.MovesRows {
		return o
	}
	count := len(events)
	o.rows, o.earlierGroups, o.isFirstOfRow, o.follows = make([][]byte, count), make([][]byte, count), make([]bool, count), make([]*int64, count)
	lastOfRow, lastOfGroup := map[string]*int64{}, map[string]*int64{}
	for i, change := range found {
		group := o.groups[i]
		digest := sha256.Sum256([]byte(change.Row))
		o.rows[i], o.earlierGroups[i] = digest[:16], group
		if change.Earlier != nil {
			o.earlierGroups[i] = groupKey(*change.Earlier)
		}
		earlier, ofRow := o.earlierGroups[i], lastOfRow[change.Row]
		o.isFirstOfRow[i] = ofRow == nil
		if ofRow != nil && !bytes.Equal(o.groups[*ofRow-1], group) && !bytes.Equal(o.groups[*ofRow-1], earlier) {
			o.follows[i] = ofRow
		} else if !bytes.Equal(earlier, group) {
			o.follows[i] = lastOfGroup[string(earlier)]
		}
		number := new(int64(i + 1))
		lastOfRow[change.Row], lastOfGroup[string(group)] = number, number
	}
	return o
}

// groupKey is never nil, which stands for no group.
func groupKey(group string) []byte {
	// An index takes no entry of over about 2,700 bytes.
	const longest = 1024
	if len(group) > longest {
		return fmt.Appendf(nil, "sha256:%x", sha256.Sum256([]byte(group)))
	}
	return append([]byte{}, group...)
}

// waitsForSQL is the place that the row "new" of an [itemOrder] waits for. It takes that of
// the event which the row follows, and the last place of the stored items that have their groups.
func waitsForSQL(followed, lastGrouped string) string {
	last := func(column, value string) string {
		return `FROM pgfeed.queue_items peer WHERE peer.queue = $1 AND peer.` + column + ` BETWEEN ` + value + ` AND ` + value + ` AND peer.place + 0 <= ` + lastGrouped + `
		        ORDER BY peer.` + column + ` DESC, peer.place DESC LIMIT 1`
	}
	return `coalesce(
		CASE WHEN new.is_first_of_row THEN (
			SELECT CASE WHEN peer.group_key NOT IN (new.group_key, new.earlier_group) THEN peer.place END ` + last("row_key", "new.row_key") + `) END,
		` + followed + `,
		CASE WHEN new.earlier_group <> new.group_key THEN (SELECT peer.place ` + last("group_key", "new.earlier_group") + `) END)`
}
