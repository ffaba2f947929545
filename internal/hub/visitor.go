package hub

import (
	"context"
	"fmt"
	"sync"

	"github.com/pgfeed/pgfeed/reader"
)

type visitorKey struct{}

// WithVisitor says on whose behalf the calls with a context are made.
func WithVisitor(ctx context.Context, visitor string) context.Context {
	return context.WithValue(ctx, visitorKey{}, visitor)
}

func visitorOf(ctx context.Context) string {
	visitor, _ := ctx.Value(visitorKey{}).(string)
	return visitor
}

// visitors counts the slots that each visitor has.
type visitors struct {
	most int

	mu    sync.Mutex
	slots map[string]int
}

// enter never refuses the nameless visitor, which is the program itself.
func (v *visitors) enter(visitor string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if visitor != "" && v.most > 0 && v.slots[visitor] >= v.most {
		return &reader.Error{
			Code: reader.CodeTooManyRequests, Retry: true,
			Message: fmt.Sprintf("your address, or your token's subject, has its limit of %d subscriptions (--max-subscribers-per-address); close one, or merge their filters", v.most),
		}
	}
	v.slots[visitor]++
	return nil
}

func (v *visitors) leave(visitor string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.slots[visitor]--
	if v.slots[visitor] == 0 {
		delete(v.slots, visitor)
	}
}
