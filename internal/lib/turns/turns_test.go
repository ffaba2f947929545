package turns_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/lib/turns"
)

func TestVisitorsTakeTurns(t *testing.T) {
	var served []string
	all, tickets := turns.New(1, 0, 1), map[string]*turns.Ticket{}
	open, _ := all.Take(t.Context(), "")
	for _, read := range []string{"a1", "a2", "a3", "x1", "b1", "a!", "c1", "b2", "a!!", "b3"} {
		tickets[read] = all.Ask(read[:1], read[1] == '!', func(give func()) {
			served = append(served, read)
			give()
		})
	}
	if !all.Withdraw(tickets["x1"]) || !all.Withdraw(tickets["b3"]) || all.Withdraw(tickets["x1"]) {
		t.Error("a ticket that waits should be withdrawn once")
	}
	open()
	if got := strings.Join(served, " "); got != "a! b1 c1 a!! b2 a1 a2 a3" {
		t.Errorf("the order is %s", got)
	}
	if all.Withdraw(tickets["a1"]) || all.IsContended() {
		t.Error("nobody should wait any more")
	}
}

func TestNeitherKindStarvesTheOther(t *testing.T) {
	for first, want := range map[bool][]bool{false: {false, false, false, true}, true: {true, true, true, true, true, false}} {
		var (
			begun []bool
			gives []func()
		)
		all := turns.New(4, 1, 1)
		for _, isUrgent := range append(slices.Repeat([]bool{first}, 9), !first) {
			all.Ask(strconv.FormatBool(isUrgent), isUrgent, func(give func()) { begun, gives = append(begun, isUrgent), append(gives, give) })
		}
		if first {
			gives[0]()
			gives[1]()
		}
		if !slices.Equal(begun, want) {
			t.Errorf("%v have begun, want %v", begun, want)
		}
	}
}

func TestWaitThatIsGivenUpLosesNoTurn(t *testing.T) {
	all := turns.New(1, 0, 1)
	ended, end := context.WithCancel(t.Context())
	end()
	for range 100 {
		if give, err := all.Take(ended, "a"); err == nil {
			give()
		}
	}
	_, first := all.Take(t.Context(), "a")
	if _, second := all.Take(ended, "b"); first != nil || second == nil {
		t.Error("there should be just one turn")
	}
}
