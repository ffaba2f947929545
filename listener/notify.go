package listener

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

const (
	// A connection that only reads cannot tell a quiet database from a dead
	// link, so after quietInterval it asks.
	quietInterval = 5 * time.Second
	answerTimeout = 5 * time.Second
	probeTimeout  = 2 * time.Second
)

func cannotListen(reason string) error {
	return &reader.Error{Code: reader.CodeUnavailable, Message: reason}
}

// listen hears notifications until something fails. A [*reader.Error] says that
// connecting again will not help.
func (l *Listener) listen(ctx context.Context, onListening func()) error {
	setUp, cancel := context.WithTimeout(ctx, 2*answerTimeout)
	defer cancel()
	channels, err := l.usableChannels(setUp)
	if err != nil {
		return err
	}

	probeChannel, probeHeard := "pgfeed_probe_"+rand.Text(), false
	conn, err := l.connect(setUp, func(config *pgconn.Config) {
		config.OnNotification = func(_ *pgconn.PgConn, notification *pgconn.Notification) {
			if notification.Channel == probeChannel {
				probeHeard = true
				return
			}
			addressee := cmp.Or(l.guests[notification.Channel], l)
			addressee.notifications.Inc()
			addressee.wake()
		}
	})
	if err != nil {
		return err
	}
	defer pgtx.Close(conn)

	if err := l.probe(setUp, conn, probeChannel, &probeHeard); err != nil {
		return err
	}
	// A listener that has frozen would keep the notification queue from being emptied.
	if err := conn.Exec(setUp, "SET tcp_user_timeout = '30s'").Close(); err != nil {
		return err
	}
	for _, channel := range slices.AppendSeq(channels, maps.Keys(l.guests)) {
		if err := conn.Exec(setUp, "LISTEN "+pgx.Identifier{channel}.Sanitize()).Close(); err != nil {
			return err
		}
	}
	hearing := make(chan struct{})
	defer close(hearing)
	l.mu.Lock()
	l.hearing = hearing
	l.mu.Unlock()
	onListening()
	for {
		if err := l.awaitNotification(ctx, conn); err != nil {
			return err
		}
	}
}

func (l *Listener) usableChannels(ctx context.Context) ([]string, error) {
	var standby bool
	if err := l.pool.QueryRow(ctx, "SELECT pg_is_in_recovery()").Scan(&standby); err != nil {
		return nil, err
	}
	if standby {
		return nil, cannotListen("the database is a standby, which refuses LISTEN")
	}
	return l.source.Channels(ctx)
}

// probe notifies from a second connection, since a session hears itself even
// where it would hear nobody else.
func (l *Listener) probe(ctx context.Context, conn *pgconn.PgConn, channel string, heard *bool) error {
	quoted := pgx.Identifier{channel}.Sanitize()
	if err := conn.Exec(ctx, "LISTEN "+quoted).Close(); err != nil {
		return err
	}
	if _, err := l.pool.Exec(ctx, "NOTIFY "+quoted); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for !*heard && waiting.Err() == nil {
		if err := conn.WaitForNotification(waiting); err != nil && waiting.Err() == nil {
			return err
		}
	}
	// Behind a pooler this statement may collect the notification, too late to count.
	heardUnasked := *heard
	if err := conn.Exec(ctx, "UNLISTEN "+quoted).Close(); err != nil {
		return err
	}
	if !heardUnasked {
		return cannotListen("a test notification never arrived, as behind PgBouncer in transaction mode; connect directly or in session mode")
	}
	return nil
}

func (l *Listener) awaitNotification(ctx context.Context, conn *pgconn.PgConn) error {
	waiting, cancel := context.WithTimeout(ctx, quietInterval)
	defer cancel()
	err := conn.WaitForNotification(waiting)
	if err == nil || !errors.Is(waiting.Err(), context.DeadlineExceeded) {
		return err
	}

	asking, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := conn.Ping(asking); err != nil {
		return fmt.Errorf("ping: %w", err)
	}
	// A dropped trigger is just as quiet. Other failures are the pool's, not this connection's.
	_, err = l.source.Channels(asking)
	if permanent, ok := errors.AsType[*reader.Error](err); ok {
		return permanent
	}
	return nil
}

// connect makes a connection like the pool's. It skips the pool's AfterConnect,
// whose statements a replication connection may be unable to run.
func (l *Listener) connect(ctx context.Context, adjust func(*pgconn.Config)) (*pgconn.PgConn, error) {
	config, err := pgtx.ConnConfig(ctx, l.pool.Config())
	if err != nil {
		return nil, err
	}
	// A wait that times out must leave the connection usable.
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn()}
	}
	adjust(&config.Config)
	return pgconn.ConnectConfig(ctx, &config.Config)
}
