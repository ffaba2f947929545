package readertest

import (
	"errors"
	"maps"
	"net/url"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

// FuzzCursors forges cursors with a good checksum, starting from those of the
// given streams. Each must be refused with an error fit for a client, or come
// to an end within a few reads of a small database.
func FuzzCursors(f *testing.F, source reader.Source, requests ...reader.Request) {
	var kind byte
	for _, request := range requests {
		pgtest.Must(f, walk(f, source, request, func(batch driver.Batch) {
			c := batch.End
			kind = c.Source
			f.Add(c.Block, c.Seq, c.Final, c.Floor, c.Branch, c.Detail)
			f.Add(c.Block+1, c.Seq-1, c.Final+1<<40, c.Floor, c.Branch, c.Detail)
		}))
	}
	f.Fuzz(func(t *testing.T, block, seq, final, floor int64, branch uint64, detail string) {
		forged := reader.Cursor{Place: reader.Place{Block: block, Seq: seq}, Source: kind, Final: final, Floor: floor, Branch: branch, Detail: detail}
		for _, request := range requests {
			request = maps.Clone(request)
			request["cursor"] = []string{forged.String()}
			err := walk(t, source, request, func(driver.Batch) {})
			if _, fit := errors.AsType[*reader.Error](err); err != nil && !fit {
				t.Fatal(err)
			}
			if err := pageFrom(t, source, request, forged.Place); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// pageFrom reads backwards from any place that a cursor can hold. It returns only what is unfit for a client.
func pageFrom(t testing.TB, source reader.Source, request reader.Request, before reader.Place) error {
	if _, err := reader.ParseCursor(request["cursor"][0]); err != nil {
		return nil
	}
	pager := &Pager{t: t, source: source, request: maps.Clone(request), before: before}
	delete(pager.request, "cursor")
	delete(pager.request, "from")
	if query, err := Parse(source, pager.request); err != nil || query.IsReversible() {
		return nil
	}
	err := pager.Page(1000, 4096)
	if _, fit := errors.AsType[*reader.Error](err); fit {
		return nil
	}
	return err
}

// walk visits each batch of a stream, from its start to the tip.
func walk(t testing.TB, source reader.Source, request reader.Request, visit func(driver.Batch)) error {
	query, err := Parse(source, request)
	if err != nil {
		return err
	}
	return walkQuery(t, source, query, visit)
}

func walkQuery(t testing.TB, source reader.Source, query driver.Query, visit func(driver.Batch)) error {
	own, err := source.(driver.Source).Open(query)
	if err != nil {
		return err
	}
	const mostReads = 100
	batch, err := own.Start(t.Context())
	for reads := 0; err == nil; reads++ {
		visit(batch)
		if batch.State != driver.More {
			return nil
		}
		if reads == mostReads {
			return errors.New("the stream does not end")
		}
		batch, err = own.Read(t.Context(), batch.End, 4096)
	}
	return err
}

// FuzzRequests gives a source any query string. It must take it or name the field at fault.
func FuzzRequests(f *testing.F, source reader.Source, queries ...string) {
	for _, query := range queries {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		request, _ := url.ParseQuery(query)
		if own, err := OpenReader(source, reader.Request(request)); err == nil {
			own.Matcher()
		} else if refusal := WantError(t, err, reader.CodeBadRequest, ": "); len(refusal.Message) > 2000 {
			t.Errorf("the message has %d bytes", len(refusal.Message))
		}
	})
}

// FuzzGrants narrows any request by any grant, both as query strings. Unless that is
// refused, the history that it gives must lie within the one that the grant alone gives.
func FuzzGrants(f *testing.F, source reader.Source, requestsAndGrants ...[2]string) {
	history := func(t testing.TB, query, grantQuery string) (map[reader.Place]bool, error) {
		request, _ := url.ParseQuery(query)
		request.Set("from", "oldest")
		request.Del("cursor")
		narrowed, err := Narrow(t.Context(), source, request.Encode(), grantQuery)
		if err != nil {
			return nil, err
		}
		places := map[reader.Place]bool{}
		return places, walkQuery(t, source, narrowed, func(batch driver.Batch) {
			for _, event := range batch.Events {
				if event.Data != nil {
					places[event.Cursor.Place] = true
				}
			}
		})
	}
	for _, pair := range requestsAndGrants {
		if places, err := history(f, pair[0], pair[1]); err != nil || len(places) == 0 {
			f.Fatalf("the seed %q gives no events, so it shows nothing: %v", pair, err)
		}
		f.Add(pair[0], pair[1])
	}
	f.Fuzz(func(t *testing.T, query, grant string) {
		got, err := history(t, query, grant)
		if _, fit := errors.AsType[*reader.Error](err); fit {
			return
		}
		pgtest.Must(t, err)
		granted, err := history(t, "", grant)
		if _, fit := errors.AsType[*reader.Error](err); fit {
			// A grant may name a table that is gone, or need a filter of the request to make sense.
			return
		}
		pgtest.Must(t, err)
		for place := range got {
			if !granted[place] {
				t.Fatalf("the event at %v is not granted", place)
			}
		}
	})
}
