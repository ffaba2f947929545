package harness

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

// Follower is a client that keeps a ledger, and resumes by cursor whenever it
// loses its connection or drops it on purpose.
type Follower struct {
	T       *testing.T
	Name    string
	Dial    Dialer
	Request url.Values
	// Bases are tried in turn.
	Bases []string
	// DropChance is the chance of a reconnect after each message.
	DropChance float64
	// check, if set, sees each message after the ledger. With errRebuild the client drops what it holds and starts again.
	Check func(*ledger.Ledger, ledger.Message) error

	// gate is locked to stall the client.
	gate     sync.Mutex
	Connects atomic.Int64
	// GreetedOn is the last of those connections to have been subscribed.
	GreetedOn atomic.Int64
	// LastLoss says why the last connection failed.
	LastLoss atomic.Value
	Stop     func()

	// away is locked to keep it from connecting.
	away sync.Mutex

	mu     sync.Mutex
	hangUp context.CancelFunc
	Ledger ledger.Ledger
	Live   bool
	// Reason is that of the stall in the last progress.
	Reason  string
	Failure error
	refusal ledger.Message
}

var ErrRebuild = errors.New("the client must start again")

func ParseQuery(t *testing.T, text string) url.Values {
	t.Helper()
	request, err := url.ParseQuery(text)
	must(t, err)
	return request
}

// Follow starts a follower that never drops its connection.
func Follow(s *Server, dial Dialer, request string) *Follower {
	return (&Follower{T: s.T, Dial: dial, Bases: []string{s.Base()}, Request: ParseQuery(s.T, request)}).Start(0)
}

func (f *Follower) Start(seed uint64) *Follower {
	f.Name += " " + f.Request.Encode()
	random := rand.New(rand.NewPCG(seed, 0))
	f.Stop = pgtest.Run(f.T, func(ctx context.Context) error {
		for again := true; again && ctx.Err() == nil; {
			again = f.connect(ctx, random)
		}
		return nil
	})
	return f
}

func (f *Follower) connect(ctx context.Context, random *rand.Rand) (again bool) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	f.away.Lock()
	f.mu.Lock()
	f.hangUp = hangUp
	f.mu.Unlock()
	f.away.Unlock()
	request := maps.Clone(f.Request)
	// No other goroutine writes the ledger.
	if cursor := f.Ledger.Cursor; cursor != "" {
		request.Set("cursor", cursor)
	}
	for message, err := range f.Dial(ctx, f.Bases[int(f.Connects.Add(1))%len(f.Bases)], request) {
		if err != nil || message.Retry {
			f.LastLoss.Store(fmt.Sprintf("%v %+v", err, message))
			time.Sleep(retryPause)
			return true
		}
		// Hundreds of busy clients would otherwise hold up this process's links for seconds.
		runtime.Gosched()
		f.GreetedOn.Store(f.Connects.Load())
		f.gate.Lock()
		ok := f.apply(message)
		f.gate.Unlock()
		if ok && f.Ledger.Cursor == "" {
			return true
		}
		// Dropping on "subscribed" every time would get nowhere.
		if !ok || random.Float64() < f.DropChance && (message.Type != "subscribed" || f.DropChance < 1) {
			return ok
		}
	}
	return true
}

func (f *Follower) apply(message ledger.Message) (ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if message.Type == "error" {
		f.refusal = message
	}
	if message.Type == "progress" {
		f.Live, f.Reason = message.Live, message.Reason
	}
	f.Failure = f.Ledger.Apply(message)
	if f.Failure == nil && f.Check != nil {
		f.Failure = f.Check(&f.Ledger, message)
	}
	if errors.Is(f.Failure, ErrRebuild) {
		f.Ledger, f.Live, f.Failure = ledger.Ledger{}, false, nil
	}
	return f.Failure == nil
}

func (f *Follower) Held() ledger.Ledger {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := f.Ledger
	held.Entries, held.Forks = slices.Clone(held.Entries), slices.Clone(held.Forks)
	held.Rows = maps.Clone(held.Rows)
	return held
}

func (f *Follower) Count() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.Ledger.Digest().Count
}

// Stall stops the client reading until resume is called.
func (f *Follower) Stall() (resume func()) {
	f.gate.Lock()
	resume = sync.OnceFunc(f.gate.Unlock)
	f.T.Cleanup(resume)
	return resume
}

// Leave drops the client's connection, and makes no other until comeBack is called.
func (f *Follower) Leave() (comeBack func()) {
	f.away.Lock()
	comeBack = sync.OnceFunc(f.away.Unlock)
	f.T.Cleanup(comeBack)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hangUp()
	return comeBack
}

// Await waits until a check of the client passes.
func (f *Follower) Await(check func() error) {
	f.T.Helper()
	var held int64
	for deadline := time.Now().Add(pgtest.Patience); ; time.Sleep(retryPause) {
		f.mu.Lock()
		err, failure := check(), f.Failure
		// Hundreds of a soak's clients may be replaying at once, so there only one that stands still runs out of time.
		if f.Ledger.Folds {
			if count := f.Ledger.Digest().Count; count > held {
				held, deadline = count, time.Now().Add(pgtest.Patience)
			}
		}
		f.mu.Unlock()
		if err == nil {
			return
		}
		if failure != nil || time.Now().After(deadline) {
			f.T.Fatalf("client%s: %v", f.Name, cmp.Or(failure, err))
		}
	}
}

func ErrorUnless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func (f *Follower) AwaitSubscribed() *Follower {
	f.T.Helper()
	f.Await(func() error { return ErrorUnless(f.Ledger.Cursor != "", "it never subscribed") })
	return f
}

// AwaitEntries waits until the client has exactly these events.
func (f *Follower) AwaitEntries(want []ledger.Entry) *Follower {
	f.T.Helper()
	f.Await(func() error { return cmp.Or(f.Failure, f.Ledger.Differs(want)) })
	return f
}

// AwaitRefusal waits for the error that ends the stream.
func (f *Follower) AwaitRefusal(code string) ledger.Message {
	f.T.Helper()
	f.Await(func() error { return ErrorUnless(f.refusal.Code == code, "got %+v, want %s", f.refusal, code) })
	return f.refusal
}

func (f *Follower) AwaitLive() *Follower {
	f.T.Helper()
	f.Await(func() error { return ErrorUnless(f.Live, "it never reached the tip") })
	return f
}

// ReadToEnd returns what a stream has delivered by its message "end". Before each other message it calls meanwhile, if there is one.
func ReadToEnd(t *testing.T, messages Stream, meanwhile func(ledger.Message)) (held ledger.Ledger) {
	t.Helper()
	for message, err := range messages {
		must(t, err)
		must(t, held.Apply(message))
		if message.Type == "end" {
			return held
		}
		if meanwhile != nil {
			meanwhile(message)
		}
	}
	t.Fatal("the stream closed without an end")
	return held
}
