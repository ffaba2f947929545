package listener

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

const (
	walApplicationName = "pgfeed_wal"
	// reportInterval is how often the slot is moved on, and the server asked for a sign of life.
	reportInterval = time.Second
)

// replicate hears commits through a temporary slot, which Postgres drops with
// the connection. Like listen, it runs until something fails.
func (l *Listener) replicate(ctx context.Context, onListening func()) error {
	setUp, cancel := context.WithTimeout(ctx, 2*answerTimeout)
	defer cancel()
	if err := l.checkWAL(setUp); err != nil {
		return err
	}
	conn, err := l.connect(setUp, func(config *pgconn.Config) {
		config.RuntimeParams["replication"] = "database"
		config.RuntimeParams["application_name"] = walApplicationName
		// Whatever the server's own setting, a frozen instance must not hold the WAL back for long.
		config.RuntimeParams["wal_sender_timeout"] = "30s"
	})
	if pgcode.Is(err, pgcode.NoPrivilege) {
		return cannotListen(fmt.Sprintf("%s; run ALTER ROLE %s REPLICATION", pgcode.Message(err), l.role()))
	}
	if err != nil {
		return err
	}
	defer pgtx.Close(conn)

	// Making a slot waits for every open transaction. Until then, polling serves.
	defer time.AfterFunc(reportInterval, l.markDecided).Stop()
	slot := "pgfeed_" + strings.ToLower(rand.Text())
	_, err = pglogrepl.CreateReplicationSlot(ctx, conn, slot, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "NOEXPORT_SNAPSHOT"})
	if err != nil {
		return fmt.Errorf("making a slot: %w", err)
	}
	starting, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	err = pglogrepl.StartReplication(starting, conn, slot, 0,
		pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names 'pgfeed'"}})
	if err != nil {
		return err
	}
	onListening()

	commits := make(chan uint32, maxPendingCommits)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.receiveWAL(ctx, conn, commits) })
	group.Go(func() error { l.wakeWhenVisible(ctx, commits); return nil })
	group.Go(func() error { return l.recheckWAL(ctx) })
	return group.Wait()
}

func (l *Listener) receiveWAL(ctx context.Context, conn *pgconn.PgConn, commits chan<- uint32) error {
	var (
		received pglogrepl.LSN
		heardAt  = time.Now()
		// xid is the transaction being received, and isPublished says that it wrote to the publication.
		xid         uint32
		isPublished bool
	)
	take := func(message pgproto3.BackendMessage) error {
		data, isData := message.(*pgproto3.CopyData)
		if refusal, refused := message.(*pgproto3.ErrorResponse); refused {
			return pgconn.ErrorResponseToPgError(refusal)
		}
		heardAt = time.Now()
		if !isData || len(data.Data) == 0 {
			return nil
		}
		if data.Data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
			// This is what moves the slot on while only other tables are written.
			keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data.Data[1:])
			received = max(received, keepalive.ServerWALEnd)
			return err
		}
		record, err := pglogrepl.ParseXLogData(data.Data[1:])
		if err != nil || len(record.WALData) == 0 {
			return err
		}
		switch pglogrepl.MessageType(record.WALData[0]) {
		case pglogrepl.MessageTypeBegin:
			var begin pglogrepl.BeginMessage
			err = begin.Decode(record.WALData[1:])
			xid, isPublished = begin.Xid, false
		case pglogrepl.MessageTypeInsert, pglogrepl.MessageTypeUpdate:
			isPublished = true
		case pglogrepl.MessageTypeCommit:
			received = max(received, record.WALStart)
			if isPublished {
				l.notifications.Inc()
				select {
				case commits <- xid:
				default: // Those that wait will wake the followers for this one too.
				}
			}
		}
		return err
	}

	for {
		if err := receiveFor(ctx, conn, reportInterval, take); err != nil {
			return err
		}
		// The server answers between transactions, and a huge one takes long to decode.
		if time.Since(heardAt) > 2*(quietInterval+answerTimeout) {
			return errors.New("the replication connection has gone silent")
		}
		err := pglogrepl.SendStandbyStatusUpdate(ctx, conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: received, ReplyRequested: true})
		if err != nil {
			return err
		}
	}
}

func receiveFor(ctx context.Context, conn *pgconn.PgConn, period time.Duration, take func(pgproto3.BackendMessage) error) error {
	receiving, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	for {
		message, err := conn.ReceiveMessage(receiving)
		if err == nil {
			err = take(message)
		} else if ctx.Err() == nil && receiving.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// recheckWAL returns when a reload of the settings has made the slot harmful or useless.
func (l *Listener) recheckWAL(ctx context.Context) error {
	for pause.For(ctx, quietInterval) {
		asking, cancel := context.WithTimeout(ctx, answerTimeout)
		err := l.checkWAL(asking)
		cancel()
		if permanent, ok := errors.AsType[*reader.Error](err); ok {
			return permanent
		}
	}
	return nil
}
