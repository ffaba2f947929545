package hub

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
)

func TestVisitorsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, order := newTurns(0), make(chan string, 10)
		impatient, giveUp := context.WithCancel(t.Context())
		for _, read := range []string{"a1", "a2", "a3", "x1", "b1", "a!", "c1", "b2", "a!!"} {
			ctx := t.Context()
			if read == "x1" {
				ctx = impatient
			}
			go func() {
				if turns.take(ctx, read[:1], read[1] == '!') == nil {
					order <- read
					turns.give()
				}
			}()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		turns.give()

		var served []string
		for range 8 {
			served = append(served, <-order)
		}
		if got := strings.Join(served, " "); got != "a! b1 c1 a!! b2 a1 a2 a3" {
			t.Errorf("the order is %s", got)
		}
	})
}

func TestSlowReadsLeaveATurnForStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, begun := newTurns(4), make(chan bool, 10)
		for _, urgent := range []bool{false, false, false, false, false, true} {
			go func() {
				if turns.take(t.Context(), "a", urgent) == nil {
					begun <- urgent
				}
			}()
			synctest.Wait()
		}
		if len(begun) != 4 || <-begun || <-begun || <-begun || !<-begun {
			t.Error("three slow reads and then the start should have begun")
		}
	})
}
