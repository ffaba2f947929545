package wal

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// settings make values print as the triggers have them print.
var settings = map[string]string{
	"replication": "database", "application_name": "pgfeed_capture",
	// Postgres would fail for good at a character that it cannot convert. This makes it convert none.
	"client_encoding": "SQL_ASCII",
	"TimeZone":        "UTC", "DateStyle": "ISO, MDY", "IntervalStyle": "postgres", "bytea_output": "hex", "extra_float_digits": "1", "search_path": "pg_catalog",
	// Another instance gets the slot this long after its reader has frozen.
	"wal_sender_timeout": "5s",
}

// postgresEpoch is the year 2000, in microseconds since 1970.
const postgresEpoch = 946684800_000000

// stream is a replication connection.
type stream struct {
	conn     *pgconn.PgConn
	buffered *bufio.Reader
}

func connect(ctx context.Context, direct *pgxpool.Config, monetary string) (*stream, error) {
	config, err := pgtx.ConnConfig(ctx, direct)
	if err != nil {
		return nil, err
	}
	// Names of settings ignore case, and the last one sent would win.
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(settings)), func(own string) bool { return strings.EqualFold(own, name) })
	})
	maps.Copy(config.RuntimeParams, settings)
	config.RuntimeParams["lc_monetary"] = monetary
	s := &stream{}
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		s.buffered = bufio.NewReaderSize(r, 256<<10)
		return pgproto3.NewFrontend(s.buffered, w)
	}
	s.conn, err = pgconn.ConnectConfig(ctx, &config.Config)
	return s, err
}

// connect returns a replication connection to the log's database.
func (c *Capture) connect(ctx context.Context, monetary string) (*stream, error) {
	s, err := connect(ctx, c.Config(), monetary)
	if err != nil {
		return nil, err
	}
	if err := c.checkDirect(ctx, s.conn); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// Reach checks that the slot could be read.
func (c *Capture) Reach(ctx context.Context) error {
	s, err := c.connect(ctx, "C")
	if err != nil {
		return err
	}
	defer s.close()
	_, err = pglogrepl.IdentifySystem(ctx, s.conn)
	return err
}

// checkDirect refuses a connection to another database. That may have a slot of the same name, and a copy has the same system identifier too.
func (c *Capture) checkDirect(ctx context.Context, conn *pgconn.PgConn) error {
	const identitySQL = `SELECT pg_catalog.concat(extract(epoch FROM pg_catalog.pg_postmaster_start_time()), ' ', oid) FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()`
	if c.direct == nil {
		return nil
	}
	var own string
	if err := c.log.Pool.QueryRow(ctx, identitySQL).Scan(&own); err != nil {
		return err
	}
	results, err := conn.Exec(ctx, identitySQL).ReadAll()
	if err == nil && string(results[0].Rows[0][0]) != own {
		return pgread.Blocked("--slot-url leads to another database or server than --database-url")
	}
	return err
}

func (s *stream) close() { pgtx.Close(s.conn) }

// start asks for whole transactions after their commits. So nothing that is sent is ever rolled back.
func (s *stream) start(ctx context.Context, slot string, after uint64) error {
	return pglogrepl.StartReplication(ctx, s.conn, slot, pglogrepl.LSN(after),
		pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names 'pgfeed_inbox,pgfeed_tables'"}})
}

// hasMore reports whether some of the next message has been received.
func (s *stream) hasMore() bool { return s.conn.Frontend().ReadBufferLen()+s.buffered.Buffered() > 0 }

// waitUntil bounds each [stream.receive]. A context for each would cost more than the message.
func (s *stream) waitUntil(deadline time.Time) { _ = s.conn.Conn().SetReadDeadline(deadline) }

// message is a record of pgoutput, or else a sign of life. Its record is valid until the next.
type message struct {
	record []byte
	// sentAt is by the database's clock.
	sentAt int64
	// A sign of life says how far the WAL has been read.
	lsn         uint64
	wantsReport bool
}

// receive returns the zero message at the deadline.
func (s *stream) receive() (message, error) {
	for {
		received, err := s.conn.Frontend().Receive()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return message{}, nil
		} else if err != nil {
			return message{}, err
		}
		switch m := received.(type) {
		case *pgproto3.ErrorResponse:
			return message{}, pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return message{}, errors.New("the database is shutting down")
		case *pgproto3.CopyData:
			if len(m.Data) > 0 && m.Data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
				alive, err := pglogrepl.ParsePrimaryKeepaliveMessage(m.Data[1:])
				return message{sentAt: alive.ServerTime.UnixMicro(), lsn: uint64(alive.ServerWALEnd), wantsReport: alive.ReplyRequested}, err
			}
			data, err := pglogrepl.ParseXLogData(m.Data[min(1, len(m.Data)):])
			return message{record: data.WALData, sentAt: data.ServerTime.UnixMicro()}, err
		}
	}
}

// report confirms a position, unless that is 0, and says how far the stream has been received.
//
// The last report always says that nothing is flushed. Postgres then takes this for no synchronous standby,
// and shuts down once all is received. pglogrepl cannot send such a report.
func (s *stream) report(confirmed, received uint64) error {
	send := func(written, flushed uint64) {
		data := []byte{pglogrepl.StandbyStatusUpdateByteID}
		for _, number := range []uint64{written, flushed, 0, uint64(time.Now().UnixMicro() - postgresEpoch)} {
			data = binary.BigEndian.AppendUint64(data, number)
		}
		s.conn.Frontend().Send(&pgproto3.CopyData{Data: append(data, 0)})
	}
	if confirmed != 0 {
		send(confirmed, confirmed)
	}
	send(received, 0)
	_ = s.conn.Conn().SetWriteDeadline(time.Now().Add(callTimeout))
	return s.conn.Frontend().Flush()
}
