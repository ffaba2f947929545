package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// retryPause keeps a client that polls or reconnects from spinning.
const retryPause = 40 * time.Millisecond

// follower is a client that keeps a ledger, and resumes by cursor whenever it
// loses its connection or drops it on purpose.
type follower struct {
	t       *testing.T
	name    string
	dial    dialer
	request url.Values
	// bases are tried in turn.
	bases []string
	// dropChance is the chance of a reconnect after each message.
	dropChance float64
	// check, if set, sees each message after the ledger. With errRebuild the client drops what it holds and starts again.
	check func(*ledger.Ledger, ledger.Message) error

	// gate is locked to stall the client.
	gate     sync.Mutex
	connects atomic.Int64
	// greetedOn is the last of those connections to have been subscribed.
	greetedOn atomic.Int64
	// lastLoss says why the last connection failed.
	lastLoss atomic.Value
	stop     func()

	mu     sync.Mutex
	ledger ledger.Ledger
	live   bool
	// reason is that of the stall in the last progress.
	reason  string
	failure error
	refusal ledger.Message
}

var errRebuild = errors.New("the client must start again")

func query(t *testing.T, text string) url.Values {
	t.Helper()
	request, err := url.ParseQuery(text)
	must(t, err)
	return request
}

// follow starts a follower that never drops its connection.
func follow(s *server, dial dialer, request string) *follower {
	return (&follower{t: s.t, dial: dial, bases: []string{s.base()}, request: query(s.t, request)}).start(0)
}

func (f *follower) start(seed uint64) *follower {
	f.name += " " + f.request.Encode()
	random := rand.New(rand.NewPCG(seed, 0))
	f.stop = pgtest.Run(f.t, func(ctx context.Context) error {
		for again := true; again && ctx.Err() == nil; {
			again = f.connect(ctx, random)
		}
		return nil
	})
	return f
}

func (f *follower) connect(ctx context.Context, random *rand.Rand) (again bool) {
	request := maps.Clone(f.request)
	// No other goroutine writes the ledger.
	if cursor := f.ledger.Cursor; cursor != "" {
		request.Set("cursor", cursor)
	}
	for message, err := range f.dial(ctx, f.bases[int(f.connects.Add(1))%len(f.bases)], request) {
		if err != nil || message.Retry {
			f.lastLoss.Store(fmt.Sprintf("%v %+v", err, message))
			time.Sleep(retryPause)
			return true
		}
		// Hundreds of busy clients would otherwise hold up this process's links for seconds.
		runtime.Gosched()
		f.greetedOn.Store(f.connects.Load())
		f.gate.Lock()
		ok := f.apply(message)
		f.gate.Unlock()
		if ok && f.ledger.Cursor == "" {
			return true
		}
		// Dropping on "subscribed" every time would get nowhere.
		if !ok || random.Float64() < f.dropChance && (message.Type != "subscribed" || f.dropChance < 1) {
			return ok
		}
	}
	return true
}

func (f *follower) apply(message ledger.Message) (ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if message.Type == "error" {
		f.refusal = message
	}
	if message.Type == "progress" {
		f.live, f.reason = message.Live, message.Reason
	}
	f.failure = f.ledger.Apply(message)
	if f.failure == nil && f.check != nil {
		f.failure = f.check(&f.ledger, message)
	}
	if errors.Is(f.failure, errRebuild) {
		f.ledger, f.live, f.failure = ledger.Ledger{}, false, nil
	}
	return f.failure == nil
}

func (f *follower) held() ledger.Ledger {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := f.ledger
	held.Entries, held.Forks = slices.Clone(held.Entries), slices.Clone(held.Forks)
	held.Rows = maps.Clone(held.Rows)
	return held
}

func (f *follower) count() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ledger.Digest().Count
}

// stall stops the client reading until resume is called.
func (f *follower) stall() (resume func()) {
	f.gate.Lock()
	resume = sync.OnceFunc(f.gate.Unlock)
	f.t.Cleanup(resume)
	return resume
}

// await waits until a check of the client passes.
func (f *follower) await(check func() error) {
	f.t.Helper()
	var held int64
	for deadline := time.Now().Add(pgtest.Patience); ; time.Sleep(retryPause) {
		f.mu.Lock()
		err, failure := check(), f.failure
		// Hundreds of a soak's clients may be replaying at once, so there only one that stands still runs out of time.
		if f.ledger.Folds {
			if count := f.ledger.Digest().Count; count > held {
				held, deadline = count, time.Now().Add(pgtest.Patience)
			}
		}
		f.mu.Unlock()
		if err == nil {
			return
		}
		if failure != nil || time.Now().After(deadline) {
			f.t.Fatalf("client%s: %v", f.name, cmp.Or(failure, err))
		}
	}
}

func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func (f *follower) subscribed() *follower {
	f.t.Helper()
	f.await(func() error { return unless(f.ledger.Cursor != "", "it never subscribed") })
	return f
}

// holds waits until the client has exactly these events.
func (f *follower) holds(want []ledger.Entry) *follower {
	f.t.Helper()
	f.await(func() error { return cmp.Or(f.failure, f.ledger.Differs(want)) })
	return f
}

// refused waits for the error that ends the stream.
func (f *follower) refused(code string) ledger.Message {
	f.t.Helper()
	f.await(func() error { return unless(f.refusal.Code == code, "got %+v, want %s", f.refusal, code) })
	return f.refusal
}

func (f *follower) awaitLive() *follower {
	f.t.Helper()
	f.await(func() error { return unless(f.live, "it never reached the tip") })
	return f
}
