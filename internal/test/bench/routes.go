package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

// route is one interface through which a user reads a stream.
type route struct {
	name string
	// with lends use a reader, and all that it needs.
	with func(ctx context.Context, use func(readWhole) (figures, error)) (figures, error)
}

const webSocketName = "WebSocket"

// fetch notes each message of a stream in s, until that is live.
type fetch func(ctx context.Context, srv server, table, from string, s *subscriber) error

func (b *bench) routes(db *database) ([]route, error) {
	tlsFlags, err := b.tlsFlags()
	plain := b.pgfeed(pgfeedName, nativeProtocol, "--source", "table", "--public")
	served := func(name string, kind serverKind, read func(server) readWhole) route {
		return route{name, func(ctx context.Context, use func(readWhole) (figures, error)) (figures, error) {
			return b.measureServer(ctx, kind, db, func(srv server) (figures, error) { return use(read(srv)) })
		}}
	}
	routes := []route{
		served(webSocketName, plain, timed(bySocket(queryOf))),
		served("shared WebSocket", plain, timed(bySocket(namedOf))),
		served("TLS", b.pgfeed("", nativeProtocol, append(tlsFlags, "--source", "table", "--public")...).overTLS(""), timed(bySocket(queryOf))),
		served("server-sent events", plain, timed(bySocket(eventsOf))),
		served("pages", plain, timed(byPages)),
		served("GraphQL", plain, timed(bySocket(operationOf))),
		served("Go client", plain, timed(byGoClient)),
		served("tail", plain, timed(b.byTail)),
		{"Go library", db.withHub},
	}
	if _, err := exec.LookPath("node"); err == nil {
		routes = append(routes, served("JavaScript stream", plain, inNode(streamScript, "websocket")),
			served("JavaScript stream, SSE", plain, inNode(streamScript, "sse")), served("JavaScript mirror", plain, inNode(mirrorScript, "websocket")))
	}
	return routes, err
}

func timed(read fetch) func(server) readWhole {
	return func(srv server) readWhole {
		return func(ctx context.Context, table, from string, rows int) (time.Duration, error) {
			s := &subscriber{socket: &socket{}, subscribed: true, delivered: new(atomic.Int64), receipts: make([]receipt, 0, rows)}
			began := time.Now()
			err := read(ctx, srv, table, from, s)
			took := time.Since(began)
			return took, cmp.Or(err, checkDeliveries(s.receipts, everyNth(1, 1, rows)))
		}
	}
}

func query(table, from string) string { return "tables=" + table + "&from=" + from }

func queryOf(table, from string) protocol { return tableStream(query(table, from)) }

func eventsOf(table, from string) protocol {
	p := queryOf(table, from)
	p.isSSE = true
	return p
}

func namedOf(table, from string) protocol {
	return protocol{open: func(request) (string, []string) {
		return "/table/stream", []string{fmt.Sprintf(`{"type":"subscribe","subscription":"a","tables":%q,"from":%q}`, table, from)}
	}}
}

func operationOf(table, from string) protocol {
	operation := fmt.Sprintf(`subscription { stream(tables: [%q], from: %s) { cursor ... on Change { op key data } ... on Progress { live } } }`, table, strings.ToUpper(from))
	return protocol{subprotocol: graphQLProtocol.subprotocol, open: func(request) (string, []string) {
		return "/table/graphql", []string{`{"type":"connection_init"}`, fmt.Sprintf(`{"id":"1","type":"subscribe","payload":{"query":%q}}`, operation)}
	}}
}

func bySocket(protocolOf func(table, from string) protocol) fetch {
	return func(ctx context.Context, srv server, table, from string, s *subscriber) (err error) {
		p := protocolOf(table, from)
		p.isTLS = srv.protocol.isTLS
		path, messages := p.open(request{})
		if s.socket, err = dial(ctx, srv.address, path, p); err != nil {
			return err
		}
		defer s.socket.close()
		if err := s.greet(messages); err != nil {
			return err
		}
		return s.receiveUntil(func() bool { return s.live })
	}
}

func byPages(ctx context.Context, srv server, table, from string, s *subscriber) error {
	var page bytes.Buffer
	for cursor := ""; !s.live; page.Reset() {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+srv.address+"/table/events?limit=10000&"+query(table, from)+"&cursor="+cursor, nil)
		if err != nil {
			return err
		}
		response, err := launch.HTTP.Do(request)
		if err != nil {
			return err
		}
		_, err = page.ReadFrom(response.Body)
		end := bytes.LastIndex(page.Bytes(), []byte(`],"cursor"`))
		if err = cmp.Or(err, response.Body.Close()); err != nil || end < 0 {
			return cmp.Or(err, fmt.Errorf("the server said %.200s", page.Bytes()))
		}
		for event := range bytes.SplitSeq(page.Bytes()[:end], []byte(`"type":`)) {
			if err := s.note(event); err != nil {
				return err
			}
		}
		rest := gjson.Parse("{" + string(page.Bytes()[end+2:]))
		cursor, s.live = rest.Get("cursor").Str, rest.Get("live").Bool()
	}
	return nil
}

func byGoClient(ctx context.Context, srv server, table, from string, s *subscriber) error {
	for message, err := range client.Stream(ctx, "ws://"+srv.address+"/table/stream?"+query(table, from), client.Options{}) {
		if err != nil {
			return err
		}
		if err := s.note(message.JSON); err != nil || s.live {
			return err
		}
	}
	return nil
}

func (b *bench) byTail(ctx context.Context, srv server, table, from string, s *subscriber) error {
	command := exec.CommandContext(ctx, b.pgfeedPath, "tail", "ws://"+srv.address+"/table/stream?end_at=now&"+query(table, from))
	printed, err := command.StdoutPipe()
	if err = cmp.Or(err, command.Start()); err != nil {
		return err
	}
	lines := bufio.NewScanner(bufio.NewReaderSize(printed, readBufferBytes))
	for lines.Scan() {
		err = cmp.Or(err, s.note(lines.Bytes()))
	}
	return cmp.Or(err, lines.Err(), command.Wait())
}

func (db *database) withHub(ctx context.Context, use func(readWhole) (figures, error)) (figures, error) {
	hub := fanout.New(db.pool, changelog.New(db.pool, changelog.Options{}), fanout.Options{Logger: slog.New(slog.DiscardHandler)})
	life, stop := context.WithCancel(ctx)
	var running errgroup.Group
	running.Go(func() error { return hub.Run(life) })
	measured, err := use(timed(func(ctx context.Context, _ server, table, from string, s *subscriber) error {
		subscription, err := hub.Subscribe(ctx, reader.Request{"tables": {table}, "from": {from}})
		if err != nil {
			return err
		}
		defer subscription.Close()
		for message, err := range subscription.All(ctx) {
			if err != nil {
				return err
			}
			if err := s.note(message.JSON); err != nil || s.live {
				return err
			}
		}
		return nil
	})(server{}))
	stop()
	return measured, cmp.Or(err, running.Wait())
}
