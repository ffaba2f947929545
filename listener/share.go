package listener

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Share has a listener hear one channel through the connection of another to the same database, which saves it its own.
// It must be called before either runs, and does nothing if the host has begun to.
func (l *Listener) Share(host *Listener, channel string) {
	host.mu.Lock()
	defer host.mu.Unlock()
	if host.hasRun || host.guests[channel] != nil || !isSameDatabase(host.pool, l.pool) {
		return
	}
	if host.guests == nil {
		host.guests = map[string]*Listener{}
	}
	l.host, host.guests[channel] = host, l
}

func isSameDatabase(a, b *pgxpool.Pool) bool {
	x, y := a.Config().ConnConfig, b.Config().ConnConfig
	return x.ConnString() == y.ConnString() && x.Host == y.Host && x.Port == y.Port && x.Database == y.Database
}

// listenAsGuest makes a connection of its own only if its host has never listened by NOTIFY.
func (l *Listener) listenAsGuest(ctx context.Context, onListening func()) error {
	select {
	case <-l.host.decided:
	case <-time.After(2 * answerTimeout):
	case <-ctx.Done():
		return ctx.Err()
	}
	l.host.mu.Lock()
	hearing := l.host.hearing
	l.host.mu.Unlock()
	if hearing == nil {
		return l.listen(ctx, onListening)
	}
	select {
	case <-hearing:
		return errHostIsDeaf
	default:
		onListening()
	}
	select {
	case <-hearing:
		return errHostIsDeaf
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errHostIsDeaf = errors.New("the connection that it shares has ended")
