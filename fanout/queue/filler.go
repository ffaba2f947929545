package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader"
)

// filler adds one queue's events as items.
type filler struct {
	store *Store
	queue int64
	stop  context.CancelFunc
	// hungry says that watchers have found the queue empty, so it may have room again.
	hungry signal

	// These are as the queue's row had them last.
	cursor string
	room   int64
}

// progressInterval is how often a cursor is stored that has moved over no items.
// Without that, pruning would overtake a queue whose events are rare.
const progressInterval = 2 * time.Second

var (
	errFull      = errors.New("the queue is full")
	errOvertaken = errors.New("the queue has been moved by another filler, or deleted")

	fatalCodes = []reader.Code{reader.CodeHistoryUnavailable, reader.CodeGenerationChanged, reader.CodeBadRequest}
)

// run starts from the stored cursor after every failure, since a commit may have worked without saying so.
func (f *filler) run(ctx context.Context) {
	for {
		err := f.fill(ctx)
		if failure, coded := errors.AsType[*reader.Error](err); coded && slices.Contains(fatalCodes, failure.Code) {
			err = f.fail(ctx, failure)
		}
		if ctx.Err() != nil {
			return
		}
		var hungry signal
		if errors.Is(err, errFull) {
			hungry = f.hungry
		} else if err != nil && !errors.Is(err, errOvertaken) {
			f.store.logFailure(err)
		}
		select {
		case <-ctx.Done():
			return
		case <-hungry:
		case <-time.After(upkeepInterval):
		}
	}
}

const roomSQL = `max_depth - ` + heldSQL

func (f *filler) fill(ctx context.Context) error {
	var request reader.Request
	f.room = 0
	err := f.store.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(`SELECT CASE WHEN room > 0 THEN request END, cursor, room
			FROM pgfeed.queues q, LATERAL (SELECT `+roomSQL+` AS room) free WHERE id = $1 AND failure IS NULL`, f.queue).
			Query(scanInto(&request, &f.cursor, &f.room))
	})
	if err != nil {
		return err
	}
	if f.room <= 0 {
		return errFull
	}
	request["cursor"] = []string{f.cursor}
	subscription, err := f.store.hub.SubscribeFinal(ctx, request)
	if err != nil {
		return err
	}
	defer subscription.Close()

	for storedAt := (time.Time{}); f.room > 0; {
		events, err := subscription.Next(ctx)
		if err != nil {
			return err
		}
		messages, end := f.fit(events)
		if end.Type == reader.TypeSubscribed || len(messages) == 0 && (time.Since(storedAt) < progressInterval || end.Cursor.String() == f.cursor) {
			continue
		}
		if err := f.add(ctx, messages, end.Cursor); err != nil {
			return err
		}
		if storedAt = time.Now(); end != events[len(events)-1] {
			break
		}
	}
	return errFull
}

// fit returns the items that there is room for, and the last message that they cover.
func (f *filler) fit(events []*reader.Event) (messages [][]byte, end *reader.Event) {
	for _, event := range events {
		if _, isProgress := event.Value.(reader.Progress); !isProgress {
			if int64(len(messages)) == f.room {
				break
			}
			messages = append(messages, event.JSON)
		}
		end = event
	}
	return messages, end
}

// add stores the items in the statement that moves the cursor over them.
func (f *filler) add(ctx context.Context, messages [][]byte, end reader.Cursor) error {
	from := f.cursor
	f.cursor = ""
	err := f.store.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(`
			WITH q AS (
				UPDATE pgfeed.queues SET cursor = $3, position = $4, added = added + $5, last_place = last_place + $5
				WHERE id = $1 AND cursor = $2 RETURNING id, cursor, added, last_place, max_depth
			), stored AS (
				INSERT INTO pgfeed.queue_items (queue, place, id, added_at, message)
				SELECT id, last_place - $5 + n, added - $5 + n, now(), message FROM q, unnest($6::bytea[]) WITH ORDINALITY new (message, n)
			)
			SELECT cursor, `+roomSQL+` FROM q`, f.queue, from, end.String(), end.WholeBlock(), len(messages), messages).
			Query(scanInto(&f.cursor, &f.room))
		if len(messages) > 0 {
			tx.Queue(announceSQL)
		}
	})
	if err != nil {
		return err
	}
	if f.cursor == "" {
		return errOvertaken
	}
	if len(messages) > 0 {
		f.store.metrics.added.Add(float64(len(messages)))
		f.store.wake(f.queue)
	}
	return nil
}

// fail ends the queue's stream for good. Its watchers hear of it when it is empty.
func (f *filler) fail(ctx context.Context, failure *reader.Error) error {
	defer f.store.upkeepDue.send()
	return f.store.transact(ctx, func(tx *pgx.Batch) {
		var name string
		tx.Queue(`UPDATE pgfeed.queues SET failure = $3::text::json, filler = NULL WHERE id = $1 AND cursor = $2 RETURNING name`,
			f.queue, f.cursor, encodeJSON(failure)).Query(forEach([]any{&name}, func() {
			f.store.options.Logger.Warn("a queue can no longer be filled", "queue", name, "error", failure)
		}))
		tx.Queue(announceSQL)
	})
}
