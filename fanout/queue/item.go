package queue

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/driver"
)

// Item is a stored message of a stream.
type Item struct {
	// ID is the same each time that the item is offered, and unique in its queue.
	ID int64
	// EventID names its event, the same in any of the feed's queues. Receivers recognise duplicates by it.
	EventID string
	// Attempt counts the times that it has been leased, from 1.
	Attempt int
	Message []byte
	// Group is nil unless its queue has group_by.
	Group []byte
	// Reason is the last failure of an item that is listed, if it has had one.
	Reason string
}

// JSON returns the item as a worker on the network gets it. It comes in three parts, so that its message is not copied.
func (i Item) JSON() (head, message, tail []byte) {
	head = strconv.AppendInt(append(make([]byte, 0, 64), `{"id":`...), i.ID, 10)
	head = append(strconv.AppendInt(append(head, `,"attempt":`...), int64(i.Attempt), 10), ',')
	if i.Group != nil {
		head = appendMember(head, "group", string(i.Group))
	}
	// The message of a reset has a reason of its own.
	if i.Reason != "" && gjson.GetBytes(i.Message, "reason").Exists() {
		head = appendMember(head, "failure", i.Reason)
	} else if i.Reason != "" {
		head = appendMember(head, "reason", i.Reason)
	}
	return head, i.Message[1 : len(i.Message)-1], []byte(`,"event_id":"` + i.EventID + `"}`)
}

func appendMember(object []byte, name, value string) []byte {
	quoted, _ := json.Marshal(value) // A string always marshals.
	return append(append(append(object, `"`+name+`":`...), quoted...), ',')
}

// An item's state is in the columns leased_until, batch, is_scheduled and is_last_attempt. Time moves
// it from one state to the next without a write, so no single column could name it.
//
//	State    leased_until      Other columns              Goes on to
//	ready    in the past       not is_last_attempt            leased, by a pull
//	leased   in the future     batch names the lease      gone by an ack; else ready, delayed or spent
//	delayed  in the future     is_scheduled, batch is ''  ready
//	blocked  infinity                                     ready, when the trigger unblock_groups finds its turn has come
//	spent    in the past       is_last_attempt                parked; or ready, if its watcher vanished
//	parked   (it is in pgfeed.queue_parked)               ready by a retry, or gone by a discard
//
// A pull finds an item by its place, unless it has is_scheduled: then by leased_until. That holds for an item
// that has had to wait, and for the first of each group. So no pull looks at an item that it cannot have.
// Where leased_until is -infinity, the item was never leased or has been released; a lease that ran out keeps its time.
const (
	// An item whose lease has run out waits for its back-off too.
	readySQL   = `leased_until <= now() AND NOT is_last_attempt AND (pause IS NULL OR leased_until + pause <= now())`
	leasedSQL  = `leased_until > now() AND batch <> '' AND leased_until < 'infinity'`
	delayedSQL = `is_scheduled AND leased_until > now() AND batch = ''`
	spentSQL   = `is_last_attempt AND leased_until <= now()`
	// releasedSQL tells an item that its watcher has given up from one whose lease has run out.
	releasedSQL = `leased_until = '-infinity'`
)

// These are the changes of state, as assignments.
const (
	// toLeasedSQL takes the queue's row as q, the batch as $6 and a factor for the back-off as $8.
	toLeasedSQL = `batch = $6, leased_until = (SELECT clock_timestamp() + ack_timeout FROM q), (attempts, is_last_attempt, pause) = (
		SELECT attempts + 1, max_attempts > 0 AND attempts + 1 >= max_attempts, CASE WHEN backoff_first > '0' THEN least(
			backoff_first * ($8 * 2 ^ least(attempts, ln(extract(epoch FROM backoff_longest) / extract(epoch FROM backoff_first)) / ln(2))::float8),
			greatest(backoff_first, backoff_longest / $8)) END FROM q)`
	unattemptedSQL = `attempts = attempts - 1, is_last_attempt = false, pause = NULL`
	toPardonedSQL  = `leased_until = '-infinity', ` + unattemptedSQL

	// addedStateSQL is is_scheduled and leased_until of a new item, given whether it is_grouped and leads its group.
	addedStateSQL = `leads, CASE WHEN leads THEN statement_timestamp() WHEN is_grouped THEN 'infinity' ELSE '-infinity' END`
	// toRegroupedSQL takes the item i and its new group p. One that is_out keeps its lease, and any other its delay unless it is_blocked.
	toRegroupedSQL = `is_scheduled = NOT is_blocked AND (i.is_scheduled OR p.group_key IS NOT NULL), batch = CASE WHEN is_out THEN i.batch ELSE left(i.batch, 0) END,
		leased_until = CASE WHEN is_out THEN i.leased_until WHEN is_blocked THEN 'infinity' ELSE greatest(nullif(i.leased_until, 'infinity'), now()) END`
)

// toReleasedSQL offers items again after a wait, which may be NULL, and takes a reason or NULL as $6.
// An item that is spent keeps its batch, and so does one that is found by its place.
func toReleasedSQL(wait, isSpent string) string {
	isScheduled := `(is_scheduled OR coalesce(` + wait + ` > '0', false)) AND NOT ` + isSpent
	return `reason = coalesce($6, reason), is_scheduled = is_scheduled OR ` + isScheduled + `, batch = CASE WHEN ` + isScheduled + ` THEN '' ELSE batch END,
		leased_until = CASE WHEN ` + isScheduled + ` THEN now() + coalesce(` + wait + `, '0') ELSE '-infinity' END`
}

// eventID names an event, the same in any of a feed's queues and on any instance.
func eventID(feed string, source driver.Source, event *driver.Event) []byte {
	// Two chains can have the same positions, and share a receiver.
	text := fmt.Appendf(make([]byte, 0, 256), "feed=%q\ntype=%q\n", feed, event.Type)
	sum := sha256.Sum256(source.AppendIdentity(text, event))
	return sum[:16]
}

func spellEventID(stored []byte) string { return "evt_" + hex.EncodeToString(stored) }
