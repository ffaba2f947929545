package hub

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

func TestOddFiltersTakeNoIndexFromTheMany(t *testing.T) {
	marks := newBookmarks()
	subscribe := func(column, value string) *Subscription {
		s := &Subscription{matcher: driver.Matcher{Index: &driver.Index{
			Name: column, Keys: []string{value},
			AppendKeys: func(keys []string, event *driver.Event) []string { return append(keys, column+"="+string(event.Data)) },
		}}}
		marks.add(&bookmark{subscription: s})
		return s
	}
	var odd, tenants []*Subscription
	for i := range 2 * maxIndexes {
		odd = append(odd, subscribe(fmt.Sprint("odd", i), fmt.Sprint("odd", i, "=7")))
	}
	for i := range 1000 {
		tenants = append(tenants, subscribe("tenant", fmt.Sprint("tenant=", i)))
	}

	indexes := marks.indexesInUse()
	woken := marks.announce(nil, newBatch(reader.Cursor{}, []*driver.Event{{Event: reader.Event{Data: []byte("7")}}}, time.Now(), indexes...), 0)
	if len(indexes) != maxIndexes || len(woken) != len(odd)+1 || !slices.Contains(woken, tenants[7]) {
		t.Errorf("%d indexes woke %d subscribers, want %d for the odd ones and one tenant", len(indexes), len(woken), len(odd)+1)
	}
}
