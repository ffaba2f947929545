// Package queue keeps durable work queues in Postgres. A queue is a
// subscription whose events are stored as items, until a watcher acks them.
// Any number of instances may share the queues.
//
// A [Store] makes, changes and describes queues, and a [Watcher] takes their items.
package queue

// A store runs one small service for each chore. None holds its mutex across a query, or takes another's under it.
//
//	membership    membership.go  says that this instance lives, and knows the others and their queues (roster.go)
//	sourceHealth  health.go      knows whether this instance can fill queues
//	origins       origin.go      keeps the queues of two chains apart
//	fillers       fillers.go     claims queues, and runs a filler for each (filler.go, plan.go)
//	regrouper     regroup.go     gives stored items their groups (order.go)
//	watchers      watchers.go    admits watchers, and wakes their pulls (pull.go, lease.go, settle.go)
//	failures      stall.go       turns work that keeps failing into stalls
//	upkeep        upkeep.go      gives the others their turn each second, and clears away
//
// They share the queues' database (database.go) and the source (source.go). An item's states are in item.go.
