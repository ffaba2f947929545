package readertest

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"net/url"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

// Subject is a kind of source, as [Conform] needs to know it.
type Subject struct {
	// Open makes the source.
	Open func(*pgxpool.Pool) reader.Source
	// SetUp makes the source's tables in an empty database, and returns their writer.
	// Two databases must get histories that a cursor can tell apart.
	SetUp func(*testing.T, *pgtest.Database) Writer
	// Filters are query strings, each of which passes some of a commit's events and not all.
	// The two of a pair mean the same, and are typed differently.
	Filters [][2]string
}

// Writer writes one database.
type Writer struct {
	// Commit adds several events and makes them final, and returns how many.
	Commit func() int
	// Prune removes at least the events of every commit but the last.
	Prune func()
}

// Conform checks a source against what the hub relies on. It knows nothing of
// the source's messages, so what they say is for the source's own tests to check.
func Conform(t *testing.T, subject Subject) {
	t.Parallel()
	for name, check := range map[string]func(*trial){
		"every way of reading gives the same events": (*trial).checkReading,
		"now is after all that has committed":        (*trial).checkNow,
		"filters agree in memory and in SQL":         (*trial).checkFilters,
		"bad requests name their field":              (*trial).checkRequests,
		"pruning is a lost position":                 (*trial).checkPruning,
		"another history is a lost position":         (*trial).checkOtherHistory,
		"a cursor beyond the head is never moved":    (*trial).checkAhead,
		"a revoked grant and a lock may pass":        (*trial).checkPassingFailures,
		"backwards gives the same events in reverse": (*trial).checkBackwards,
		"backwards leads into the stream":            (*trial).checkBackwardsThenOn,
		"backwards ends where pruning has":           (*trial).checkBackwardsToPruning,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(newTrial(t, subject))
		})
	}
}

// trial is one check's database, which begins with one commit.
type trial struct {
	Subject
	Writer
	t       *testing.T
	db      *pgtest.Database
	source  reader.Source
	written int
}

func newTrial(t *testing.T, subject Subject) *trial {
	db := pgtest.New(t)
	r := &trial{Subject: subject, Writer: subject.SetUp(t, db), t: t, db: db, source: subject.Open(db.Pool)}
	r.commit()
	return r
}

func (r *trial) commit() (events int) {
	events = r.Commit()
	r.written += events
	for sequencer, more := r.source.(driver.Sequencer); more; {
		var err error
		more, err = sequencer.Sequence(r.t.Context())
		pgtest.Must(r.t, err)
	}
	return events
}

// walker is a started reader and where it stands.
type walker struct {
	driver.Tail
	at reader.Cursor
}

func (w *walker) own() driver.Reader { return w.Tail.(driver.Reader) }

func (r *trial) tryStart(query string) (*walker, error) {
	request, err := url.ParseQuery(query)
	pgtest.Must(r.t, err)
	opened, err := OpenReader(r.source, reader.Request(request))
	if err != nil {
		return nil, err
	}
	start, err := opened.Start(r.t.Context())
	return &walker{opened, start.End}, err
}

func (r *trial) start(query string) *walker {
	r.t.Helper()
	w, err := r.tryStart(query)
	pgtest.Must(r.t, err)
	return w
}

func (r *trial) startTail() *walker {
	tail := Tail(r.source, hasForks(r.source))
	if closer, ok := tail.(io.Closer); ok {
		r.t.Cleanup(func() { _ = closer.Close() })
	}
	start, err := tail.Start(r.t.Context())
	pgtest.Must(r.t, err)
	return &walker{tail, start.End}
}

// drain reads to the tip, and checks each batch's order and size.
func (r *trial) drain(w *walker, maxBytes int) (events []*driver.Event) {
	r.t.Helper()
	for {
		batch, err := w.Read(r.t.Context(), w.at, maxBytes)
		pgtest.Must(r.t, err)
		room := maxBytes
		for _, event := range batch.Events {
			if event.Cursor.Compare(w.at.Place) <= 0 || room <= 0 {
				r.t.Fatalf("%s is out of order, or comes after the batch was full", event.JSON)
			}
			if !json.Valid(event.JSON) || bytes.ContainsAny(event.JSON, "\r\n") {
				r.t.Fatalf("%q is not JSON on one line", event.JSON)
			}
			w.at, room = event.Cursor, room-len(event.JSON)
		}
		if batch.End.Compare(w.at.Place) < 0 || batch.State != driver.More && batch.State != driver.AtTip {
			r.t.Fatalf("a batch ends at %v in state %d, after %v", batch.End.Place, batch.State, w.at.Place)
		}
		w.at, events = batch.End, append(events, batch.Events...)
		if batch.Status.Head < batch.End.WholeBlock() || batch.State == driver.AtTip && batch.End.Final < batch.Status.Final {
			r.t.Fatalf("a batch that ends at %v, final through %d, has the status %+v", batch.End.Place, batch.End.Final, batch.Status)
		}
		if batch.State == driver.AtTip {
			return events
		}
	}
}

// wantSame compares messages without their cursors, which may say when they were read.
func (r *trial) wantSame(what string, got, want []*driver.Event) {
	r.t.Helper()
	content := func(event *driver.Event) []byte {
		return event.JSON[:bytes.LastIndex(event.JSON, []byte(`,"cursor":`))]
	}
	if !slices.EqualFunc(got, want, func(a, b *driver.Event) bool {
		return a.Cursor.Place == b.Cursor.Place && bytes.Equal(content(a), content(b))
	}) {
		r.t.Errorf("%s gave %d events, which differ from the %d wanted", what, len(got), len(want))
	}
}

func (r *trial) checkReading() {
	tail, earlier := r.startTail(), r.written
	r.commit()
	r.commit()
	all := r.drain(r.start("from=oldest"), math.MaxInt32)
	if len(all) != r.written {
		r.t.Fatalf("%d events were written, and %d read", r.written, len(all))
	}
	r.wantSame("reading one at a time", r.drain(r.start("from=oldest"), 1), all)
	r.wantSame("the tail", r.drain(tail, math.MaxInt32), all[earlier:])
	for i, event := range all {
		r.wantSame("resuming", r.drain(r.start("from=oldest&cursor="+event.Cursor.String()), math.MaxInt32), all[i+1:])
	}
	status, err := r.source.Status(r.t.Context())
	if last := all[len(all)-1].Cursor.Block; err != nil || status.Final < last || status.Head < status.Final || status.Oldest > all[0].Cursor.Block {
		r.t.Errorf("with events through %d, the status is %+v, with %v", last, status, err)
	}
}

func (r *trial) checkNow() {
	now := r.start("")
	if early := r.drain(now, math.MaxInt32); len(early) > 0 {
		r.t.Errorf("it began with %s", early[0].JSON)
	}
	if want, got := r.commit(), len(r.drain(now, math.MaxInt32)); got != want {
		r.t.Errorf("%d events were written, and %d read", want, got)
	}
}

func (r *trial) checkFilters() {
	tail := r.startTail()
	from := "&cursor=" + tail.at.String()
	r.commit()
	r.commit()
	live := r.drain(tail, math.MaxInt32)
	for _, pair := range r.Filters {
		filtered := r.start(pair[0] + from)
		filter, matcher := filtered.own().Filter(), filtered.own().Matcher()
		history := r.drain(filtered, 1)
		if len(history) == 0 || len(history) == len(live) {
			r.t.Fatalf("%s passes %d events of %d", pair[0], len(history), len(live))
		}
		r.wantSame(pair[0]+" in memory", pick(matcher, live), history)

		// A cursor holds with any filter.
		after := slices.IndexFunc(live, func(event *driver.Event) bool { return event.Cursor.Place == history[0].Cursor.Place })
		r.wantSame(pair[0]+"'s cursor", r.drain(r.start("cursor="+history[0].Cursor.String()), math.MaxInt32), live[after+1:])

		for _, other := range []string{pair[1], filter.String()} {
			if got := r.start(other).own().Filter(); got.String() != filter.String() || got.PassesAll() {
				r.t.Errorf("%s selects %s, and %s selects %s", pair[0], filter, other, got)
			}
		}
	}
}

func (r *trial) checkRequests() {
	for query, mentions := range map[string]string{"nonsense=1": "nonsense", "from=never": "from", "cursor=AQID": "cursor"} {
		_, err := r.tryStart(query)
		WantError(r.t, err, reader.CodeBadRequest, mentions)
	}
}

// wantLost checks that a reader fails at its next read, and that its cursor is refused.
func (r *trial) wantLost(w *walker, code reader.Code) {
	r.t.Helper()
	_, err := w.Read(r.t.Context(), w.at, math.MaxInt32)
	WantError(r.t, err, code, "")
	_, err = r.tryStart("cursor=" + w.at.String())
	WantError(r.t, err, code, "")
}

func (r *trial) checkPruning() {
	overtaken := r.start("")
	r.commit()
	r.commit()
	current := r.start("")
	want := r.commit()
	r.drain(current, math.MaxInt32)
	r.Prune()
	r.wantLost(overtaken, reader.CodeHistoryUnavailable)
	r.commit()
	if len(r.drain(current, math.MaxInt32)) != want {
		r.t.Error("a reader that pruning had not reached lost its way")
	}
}

func (r *trial) checkOtherHistory() {
	other := newTrial(r.t, r.Subject)
	other.commit()
	foreign := other.start("")
	for range 3 {
		r.commit()
	}
	r.wantLost(&walker{r.start(""), foreign.at}, reader.CodeGenerationChanged)
}

// checkAhead takes either answer: that the source must wait, or that it knows the cursor to be of another history.
func (r *trial) checkAhead() {
	other := newTrial(r.t, r.Subject)
	for range 3 {
		other.commit()
	}
	ahead := other.start("").at
	batch, err := r.start("").Read(r.t.Context(), ahead, math.MaxInt32)
	if err != nil {
		WantError(r.t, err, reader.CodeGenerationChanged, "")
	} else if batch.State != driver.Ahead || batch.End.Place != ahead.Place || len(batch.Events) > 0 {
		r.t.Errorf("a read from %v ends at %v in state %d", ahead.Place, batch.End.Place, batch.State)
	}
}

func (r *trial) checkPassingFailures() {
	r.db.Do("CREATE SCHEMA IF NOT EXISTS pgfeed")
	const onTables = "SELECT ON ALL TABLES IN SCHEMA public, pgfeed"
	role := r.db.As("USAGE ON SCHEMA pgfeed", onTables, "EXECUTE ON ALL FUNCTIONS IN SCHEMA pgfeed")
	r.source = r.Open(role.Pool)
	w, name := r.start("from=oldest"), role.Config().ConnConfig.User

	r.db.Do("REVOKE " + onTables + " FROM " + name)
	_, err := w.Read(r.t.Context(), w.at, math.MaxInt32)
	if refusal := WantError(r.t, err, reader.CodeUnavailable, "permission denied"); !refusal.Retry {
		r.t.Errorf("%v would end a stream", err)
	}
	r.db.Do("GRANT " + onTables + " TO " + name)

	release := r.db.Hold(`DO $$ BEGIN EXECUTE (
		SELECT 'LOCK ' || string_agg(format('%I.%I', schemaname, tablename), ', ') FROM pg_tables WHERE schemaname IN ('public', 'pgfeed')); END $$`)
	if _, err := w.Read(pgtest.Context(r.t), w.at, math.MaxInt32); !pgcode.Is(err, pgcode.LockNotAvailable) {
		r.t.Errorf("a read of locked tables got %v", err)
	}
	release()
	if got := len(r.drain(w, math.MaxInt32)); got != r.written {
		r.t.Errorf("afterwards %d events of %d came", got, r.written)
	}
}

// pick returns what the hub would give a filter of a tail's events.
func pick(filter driver.Matcher, events []*driver.Event) []*driver.Event {
	wantedKeys, keysOf := filter.Keys, func(event *driver.Event) []string { return event.Keys }
	if index := filter.Index; index != nil {
		wantedKeys, keysOf = index.Keys, func(event *driver.Event) []string { return index.AppendKeys(nil, event) }
	}
	return slices.DeleteFunc(slices.Clone(events), func(event *driver.Event) bool {
		return wantedKeys != nil && !slices.ContainsFunc(keysOf(event), wantedKeys.Has) || filter.Match != nil && !filter.Match(event)
	})
}
