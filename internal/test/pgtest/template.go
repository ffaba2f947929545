package pgtest

import (
	"sync"
	"testing"
)

// Template is a database that is prepared once for a package's tests, and copied for each.
// The copies agree in whatever was random, such as the generation of a change log.
type Template struct {
	Prepare func(testing.TB, *Database)

	mu   sync.Mutex
	name string
}

// New makes a copy in the package's Postgres.
func (p *Template) New(t testing.TB) *Database {
	t.Helper()
	if CapturesWAL() {
		db := Alone(t)
		p.Prepare(t, db)
		return db
	}
	return newShared(t, p.prepared(t))
}

func (p *Template) prepared(t testing.TB) (name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.name == "" {
		db := NewIn(t, Shared(t))
		p.Prepare(t, db)
		// Postgres copies only a database that nobody is connected to.
		db.Close()
		p.name = db.Config().ConnConfig.Database
	}
	return p.name
}
