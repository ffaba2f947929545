package intake

import (
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	testLimit    = 1 << 20
	testPatience = 4 * time.Second
	largeRequest = testLimit / 2
)

// upload charges a request piece by piece, with a pause after each.
func upload(t *testing.T, b *budget, bytes int, pause time.Duration) (a *account, client net.Conn, err error) {
	client, server := net.Pipe()
	a = &account{budget: b, conn: server, overhead: plainOverhead}
	for sent := 0; sent < bytes && err == nil; sent += maxRead {
		err = a.charge(maxRead)
		time.Sleep(pause)
		b.mu.Lock()
		if b.used > 2*testLimit {
			t.Errorf("the budget holds %d bytes", b.used)
		}
		b.mu.Unlock()
	}
	return a, client, err
}

func TestBurstOfRealRequestsIsServedInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &budget{limit: testLimit, patience: testPatience}
		var burst errgroup.Group
		for range 15 {
			burst.Go(func() error {
				a, _, err := upload(t, b, largeRequest, time.Millisecond)
				a.release()
				return err
			})
		}
		if err := burst.Wait(); err != nil || b.used != 0 || b.line.Len() != 0 {
			t.Errorf("got %v, and %d bytes of %d requests are left", err, b.used, b.line.Len())
		}
	})
}

func TestRequestsThatNeverFinishKeepNobodyOut(t *testing.T) {
	for _, waiting := range []int{2, 20, 2000} {
		synctest.Test(t, func(t *testing.T) {
			b := &budget{limit: testLimit, patience: testPatience}
			for range waiting {
				go upload(t, b, largeRequest, 0) //nolint:errcheck // Most of these are dropped.
			}
			synctest.Wait()
			began := time.Now()
			if _, _, err := upload(t, b, allowance, 0); err != nil || time.Since(began) > 0 {
				t.Errorf("behind %d, a small request got %v after %v", waiting, err, time.Since(began))
			}
			if _, _, err := upload(t, b, largeRequest, 0); err != nil || time.Since(began) > testPatience {
				t.Errorf("behind %d, a large request got %v after %v", waiting, err, time.Since(began))
			}
			// The clock is a fake, and this lets the rest of the line have its turns.
			time.Sleep(testPatience)
		})
	}
}

func TestSlowRequestIsDroppedOnlyWhileTheBudgetIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &budget{limit: testLimit, patience: testPatience}
		slow, client, err := upload(t, b, largeRequest, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		if _, _, err := upload(t, b, largeRequest, 0); err != nil {
			t.Fatal(err)
		}
		if _, err := client.Read(nil); !errors.Is(err, io.EOF) || !errors.Is(slow.charge(1), net.ErrClosed) {
			t.Errorf("the older request's connection gave %v", err)
		}
	})
}
