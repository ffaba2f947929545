package schema

import (
	"crypto/sha256"
	"encoding/json"
	"sync"

	"github.com/pgfeed/pgfeed/internal/driver"
)

// shape is equal for operations that render every event alike.
type shape [sha256.Size]byte

func shapeOf(params Params) shape {
	text, _ := json.Marshal(params) // It was decoded from JSON.
	return sha256.Sum256(text)
}

const (
	// generationBytes is the memory for new results. As much again is kept of older ones.
	generationBytes = 8 << 20
	resultOverhead  = 512
)

// results has the latest renderings, so that an operation runs once for all the
// subscribers who share both it and the event.
type results struct {
	mu           sync.Mutex
	newer, older map[resultKey]*result
	newerBytes   int
}

type resultKey struct {
	shape shape
	event *driver.Event
}

type result struct {
	rendering sync.Once
	data      []byte
	err       error
}

// get calls render unless the result is there, or on its way.
func (r *results) get(of shape, event *driver.Event, render func() ([]byte, error)) ([]byte, error) {
	found := r.find(resultKey{of, event})
	found.rendering.Do(func() {
		found.data, found.err = render()
		// The key keeps the event alive, so that counts too.
		r.count(cap(found.data) + cap(event.JSON) + event.ValueBytes + resultOverhead)
	})
	return found.data, found.err
}

func (r *results) find(key resultKey) *result {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.newer[key]
	if found == nil {
		found = r.older[key]
	}
	if found == nil {
		found = &result{}
		r.newer[key] = found
	}
	return found
}

func (r *results) count(bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.newerBytes += bytes
	if r.newerBytes > generationBytes {
		r.newer, r.older, r.newerBytes = map[resultKey]*result{}, r.newer, 0
	}
}
