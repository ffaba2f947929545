package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/inbox"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// relation is a table as Postgres has described it for the changes that follow.
type relation struct {
	*pglogrepl.RelationMessage
	isInbox bool
	// Once it is resolved, table is its name in the log, or empty if it is not tracked. Names are its columns' in UTF-8.
	isResolved bool
	table      string
	names      []string
	// isForeign and trustedVersion, unless that is empty, are as pgfeed.describe_members has them.
	isForeign      bool
	trustedVersion string
	// plan is for the shape that its last change had.
	plan *plan
}

// item is a change to a table, or stands for a row of the inbox.
type item struct {
	// number counts its transaction's changes up to this one, so that a reader can go on after it.
	number int64
	size   int
	// relation is nil for the inbox.
	relation *relation
	op       string
	// tuples are as pgoutput has them.
	tuples []byte
	marks  *marks
	// row names the row of the inbox. Unless it is wanted, it is only deleted.
	row      inboxRow
	isWanted bool
	// fromWAL has the tables whose changes its transaction has had from the WAL so far.
	fromWAL []*relation
}

// marks are what a writer has said of its later rows, in the database's encoding. They never change.
type marks struct {
	context []byte
	// descriptions are of the tables that have been altered since their last audit.
	descriptions []*description
}

type description struct {
	table, text []byte
	// Once it is resolved, these are in UTF-8.
	name, json string
}

type inboxRow struct{ xact, run, id int64 }

// transaction has the items that are not in the log yet.
type transaction struct {
	xid uint32
	// commit and end are where its commit's record begins and ends.
	commit, end uint64
	at          int64
	items       int
}

// decoder gathers the slot's records until they are appended.
type decoder struct {
	relations map[uint32]*relation
	// The first transactions are whole, and at most one follows them.
	transactions []transaction
	whole        int
	items        []item
	bytes        int
	arena        segment.Arena
	// passed is the position before which all commits are here or in the log.
	passed uint64
	// resumed is the place that it began at.
	resumed store.Slot

	// These are of the transaction that is being received. isMember is true for the tables in fromWAL, and false for a partition that was detached.
	count, skipped int64
	marks          *marks
	fromWAL        []*relation
	isMember       map[uint32]bool
	values         []value
}

func newDecoder(place store.Slot) *decoder {
	return &decoder{relations: map[uint32]*relation{}, isMember: map[uint32]bool{}, passed: place.LSN, resumed: place}
}

func (d *decoder) isEmpty() bool { return len(d.transactions) == 0 && d.resumed.OpenCommit == 0 }

func (d *decoder) isFull() bool {
	return len(d.items) >= inbox.BatchRows || d.bytes >= inbox.BatchBytes
}

// skipTo takes a position before which nothing more will come. It reports whether all before that is in the log.
func (d *decoder) skipTo(lsn uint64) bool {
	if d.isEmpty() {
		d.passed = max(d.passed, lsn)
	}
	return d.isEmpty()
}

var unmarked = &marks{}

var errMalformed = errors.New("the replication slot has sent a record that is out of place or cut short")

// take adds a record of pgoutput.
func (d *decoder) take(record []byte) error {
	if len(record) == 0 {
		return errMalformed
	}
	switch kind, body := pglogrepl.MessageType(record[0]), record[1:]; kind {
	case pglogrepl.MessageTypeBegin:
		return d.begin(body)
	case pglogrepl.MessageTypeCommit:
		return d.commit(body)
	case pglogrepl.MessageTypeRelation:
		described := &pglogrepl.RelationMessage{}
		err := described.Decode(body)
		d.relations[described.RelationID] = &relation{RelationMessage: described, isInbox: described.Namespace == "pgfeed" && described.RelationName == "inbox"}
		return err
	case pglogrepl.MessageTypeInsert:
		return d.change("insert", body)
	case pglogrepl.MessageTypeUpdate:
		return d.change("update", body)
	case pglogrepl.MessageTypeDelete:
		return d.change("delete", body)
	default:
		return nil
	}
}

func (d *decoder) begin(body []byte) error {
	var begin pglogrepl.BeginMessage
	if err := begin.Decode(body); err != nil || len(d.transactions) > d.whole {
		return errMalformed
	}
	if open := d.resumed.OpenCommit; open != 0 && uint64(begin.FinalLSN) > open {
		return breakage{fmt.Errorf("the slot has not sent the transaction at %s again", pglogrepl.LSN(open)), d.resumed.LSN}
	}
	d.transactions = append(d.transactions, transaction{xid: begin.Xid, commit: uint64(begin.FinalLSN), at: begin.CommitTime.UnixMicro()})
	d.count, d.skipped, d.marks, d.fromWAL = 0, 0, unmarked, nil
	if uint64(begin.FinalLSN) == d.resumed.OpenCommit {
		d.skipped, d.resumed.OpenCommit = d.resumed.OpenChanges, 0
	}
	clear(d.isMember)
	return nil
}

func (d *decoder) commit(body []byte) error {
	var commit pglogrepl.CommitMessage
	if err := commit.Decode(body); err != nil || len(d.transactions) == d.whole {
		return errMalformed
	}
	t := &d.transactions[d.whole]
	t.end = uint64(commit.TransactionEndLSN)
	// Version 14 also sends the transactions that have nothing for us.
	if d.count == 0 {
		d.transactions = d.transactions[:d.whole]
		d.skipTo(t.end)
	} else {
		d.whole++
	}
	return nil
}

func (d *decoder) change(op string, body []byte) (err error) {
	if len(body) < 5 || len(d.transactions) == d.whole || d.relations[binary.BigEndian.Uint32(body)] == nil {
		return errMalformed
	}
	d.count++
	from, tuples := d.relations[binary.BigEndian.Uint32(body)], body[4:]
	it := item{number: d.count, size: len(body), op: op}
	if from.isInbox {
		err = d.takeInboxRow(&it, from, tuples[1:])
	} else if isMember, isKnown := d.isMember[from.RelationID]; isKnown && !isMember {
		return nil
	} else if !isKnown {
		d.isMember[from.RelationID], d.fromWAL = true, append(d.fromWAL, from)
	}
	if err != nil || d.count <= d.skipped {
		return err
	}
	if !from.isInbox {
		it.relation, it.tuples, it.marks, it.size = from, d.arena.Copy(tuples), d.marks, it.size+len(d.marks.context)
	}
	d.items, d.bytes = append(d.items, it), d.bytes+it.size
	d.transactions[d.whole].items++
	return nil
}

// takeInboxRow acts on what a writer says of its later rows. Other rows are read from the inbox, which no longer has those that were appended before the slot was.
func (d *decoder) takeInboxRow(it *item, from *relation, tuple []byte) (err error) {
	if d.values, _, err = readTuple(d.values[:0], tuple); err != nil {
		return err
	}
	text := func(column string) []byte {
		if i := slices.IndexFunc(from.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == column }); i >= 0 && i < len(d.values) {
			return d.values[i].text
		}
		return nil
	}
	// Only a row that was put there by hand can fail these. It then names no row.
	it.row.xact, _ = strconv.ParseInt(string(text("xact")), 10, 64)
	it.row.id, _ = strconv.ParseInt(string(text("id")), 10, 64)
	if run, err := time.Parse("2006-01-02 15:04:05-07", string(text("xact_run"))); err == nil {
		it.row.run = run.UnixMicro()
	}
	otherTables := func() []*description {
		return slices.DeleteFunc(slices.Clone(d.marks.descriptions), func(known *description) bool { return bytes.Equal(known.table, text("table_name")) })
	}
	switch string(text("op")) {
	case "fence":
	case "context":
		// An empty one is none.
		d.marks = &marks{append([]byte(nil), text("context")...), d.marks.descriptions}
	case "described":
		d.marks = &marks{d.marks.context, append(otherTables(), &description{table: bytes.Clone(text("table_name")), text: bytes.Clone(text("description"))})}
	case "schema":
		it.isWanted, d.marks = true, &marks{d.marks.context, otherTables()}
	case "detached":
		// The column origin would arrive as a name.
		detached, _ := strconv.ParseUint(string(text("reason")), 10, 32)
		d.isMember[uint32(detached)] = false
	case "moved":
		moved, _ := strconv.ParseUint(string(text("reason")), 10, 32)
		delete(d.isMember, uint32(moved))
		d.fromWAL = slices.DeleteFunc(slices.Clone(d.fromWAL), func(from *relation) bool { return from.RelationID == uint32(moved) })
	default:
		it.isWanted, it.fromWAL = true, d.fromWAL
	}
	return nil
}

// drop forgets the items that have been appended. Those are all of the whole transactions, if there are any.
func (d *decoder) drop(items int) {
	if d.whole > 0 {
		d.passed = d.transactions[d.whole-1].end
		d.transactions, d.whole = slices.Delete(d.transactions, 0, d.whole), 0
	} else if items > 0 {
		d.transactions[0].items -= items
	}
	d.items, d.bytes = slices.Delete(d.items, 0, items), 0
	for i := range d.items {
		d.bytes += d.items[i].size
	}
}

// owners yields the indexes of the first items, each with that of its transaction.
func (d *decoder) owners(items int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		i := 0
		for of, t := range d.transactions {
			for end := min(i+t.items, items); i < end; i++ {
				if !yield(i, of) {
					return
				}
			}
		}
	}
}
