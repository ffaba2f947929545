// This program uses each Go name that the manual shows outside its programs, as a reader would. It only has to compile.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
	"github.com/pgfeed/pgfeed/reader/indexer"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
	"github.com/pgfeed/pgfeed/reader/memento"
)

func main() {}

func install(ctx context.Context, pool *pgxpool.Pool) error {
	_, tracking := changelog.Track(ctx, pool, "orders", []string{"id"})
	_, widening := changelog.TrackAllColumns(ctx, pool, "orders")
	_, untracking := changelog.Untrack(ctx, pool, "orders")
	_, resetting := changelog.Reset(ctx, pool)
	return errors.Join(tracking, widening, untracking, resetting,
		migrations.Up(ctx, pool, migrations.Table), migrations.Up(ctx, pool, migrations.Memento),
		migrations.Up(ctx, pool, migrations.IOTA), migrations.Up(ctx, pool, migrations.Indexer), migrations.Down(ctx, pool, migrations.Table),
		migrations.UpWith(ctx, pool, migrations.Queues, migrations.Options{AllowPublications: []string{"everything"}}))
}

func newHubs(pool *pgxpool.Pool, file []byte, wake listener.Mode) []*fanout.Hub {
	config, _ := indexer.ParseConfig(file)
	options := fanout.Options{MaxSubscribersPerVisitor: 10, CatchUpReads: 2, Wake: wake}
	return []*fanout.Hub{
		fanout.New(pool, changelog.New(pool, changelog.Options{}), options),
		fanout.New(pool, memento.New(pool, memento.Options{}), options),
		fanout.New(pool, iotaindexer.New(pool, iotaindexer.Options{}), options),
		fanout.New(pool, indexer.New(pool, config, indexer.Options{}), options),
	}
}

func serve(ctx context.Context, hub *fanout.Hub, socket net.Listener) error {
	go hub.Run(ctx)
	if status, err := hub.Status(ctx); err == nil && status.Stall != nil {
		fmt.Println(status.Stall)
	}
	if several, err := api.NewServer(socket, api.Options{}); err == nil {
		_ = []any{(*api.Server).Mount, several.Expect, several.Serve}
	}
	traits := reader.Traits{Public: true}
	return api.Serve(ctx, socket, hub, api.Options{Tokens: []string{"secret"}, Public: traits.Public})
}

func subscribe(ctx context.Context, hub *fanout.Hub) error {
	ctx = fanout.WithVisitor(ctx, "ann")
	ctx = fanout.WithGrants(ctx, []reader.Request{{"where.customer": client.Where("ann")}})
	subscription, err := hub.Subscribe(ctx, reader.Request{"from": {"oldest"}})
	if err != nil {
		return err
	}
	defer subscription.Close()

	for message, err := range subscription.All(ctx) {
		if errors.Is(err, fanout.ErrEnded) {
			return nil
		}
		fmt.Println(message.Type, string(message.JSON), message.Cursor.String())
	}
	for message := range subscription.Chan(ctx) {
		switch value := message.Value.(type) {
		case reader.Progress:
			fmt.Println(value.Stall != nil)
		case reader.Fork, *memento.Trace, *indexer.Row, *iotaindexer.Transaction, *iotaindexer.Event:
		case *changelog.Change, changelog.Commit, changelog.Schema, changelog.Loss:
		}
	}
	subscription.OnWake(func() {})
	polled, _ := subscription.Poll()
	next, _ := subscription.Next(ctx)
	fmt.Println(append(polled, next...)[0].Type)

	if refusal, ok := errors.AsType[*reader.Error](subscription.Err()); ok {
		fmt.Println(refusal.Code, refusal.Field, refusal.Message)
	}
	switch reader.Classify(subscription.Err()) {
	case reader.Ended, reader.Transient, reader.Blocked, reader.LostPosition:
	}
	return nil
}

func workInProcess(ctx context.Context, pool *pgxpool.Pool, hub *fanout.Hub) error {
	var store *queue.Store = queue.New(pool, hub, queue.Options{})
	go store.Run(ctx)
	name, _ := store.Create(ctx, "work", reader.Request{"accounts": {"ann"}})
	_ = store.Change(ctx, name, queue.Change{Add: reader.Request{"accounts": {"bob"}}, Remove: reader.Request{"accounts": {"ann"}}})

	var watcher *queue.Watcher
	watcher, _ = store.Watch(ctx, name)
	defer watcher.Close()
	batch, _ := watcher.Pull(ctx, 10, time.Second)
	fmt.Println(string(batch.Items[0].Message))
	_ = []any{
		store.Resume, store.Delete, store.Status, store.List, store.Peek, store.Parked, store.Retry, store.Discard, store.DiscardAll, queue.Inspect,
		fanout.ParseRules, fanout.Rule{}.Where, fanout.WithClaims, fanout.Options{}.Access, client.Condition, client.Columns, client.Options{}.Request,
		store.Pull, store.Ack, store.Nack, store.Extend,
		watcher.AckTimeout, watcher.AckItems, watcher.Extend, watcher.Nack, watcher.GiveBack, watcher.NackWith, watcher.Dismiss, watcher.Context,
		client.CreateQueue, client.UpdateQueue, client.ResumeQueue, client.DeleteQueue, client.ListQueues, client.PeekQueue,
		client.ParkedItems, client.RetryParked, client.DiscardParked, client.DiscardAllParked,
		changelog.ResetTable, changelog.TrackWithKey, changelog.CaptureFromWAL, changelog.CaptureByTriggers, changelog.CaptureOptions{}, changelog.Options{}.SlotConfig,
		changelog.Options{}.CacheBytes, migrations.Options{}.Progress, changelog.Tables, migrations.Down, fanout.Options{}.Wake, reader.Error{}.Field,
	}
	return watcher.Ack(ctx, batch.ID)
}

func workAsAClient(ctx context.Context) error {
	options := client.Options{
		TokenFunc: func(context.Context) (string, error) { return "secret", nil },
		OnRetry:   func(error, time.Duration) {},
	}
	for event, err := range client.Stream(ctx, "ws://127.0.0.1:8080/table/stream", options) {
		fmt.Println(event.Type, err)
	}
	for batch, err := range client.Watch(ctx, "ws://127.0.0.1:8080/table/_queue/work", 10, options) {
		id, delay := batch.Items[0].ID, batch.Lease/2
		return errors.Join(err, batch.Extend(), batch.AckItems(id), batch.Ack(), batch.Nack(), batch.GiveBack(),
			batch.NackWith(client.Nack{IDs: []int64{id}, Delay: &delay, Reason: "it is bad", Unattempted: true}))
	}
	return nil
}
