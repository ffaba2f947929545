package api

import (
	"container/list"
	"net"
	"net/http"
	"sync"

	"github.com/pgfeed/pgfeed/api/internal/access"
)

// maxLoiterers is how many connections may be open without a request.
const maxLoiterers = 4096

// loiterers are the connections that have yet to finish a request's headers, or
// that idle between two. They hold no place, so they are capped here. The
// oldest makes room, which keeps a crowd of them from shutting others out.
type loiterers struct {
	proxies access.Proxies
	// perVisitor is 0 for no cap.
	perVisitor int

	mu        sync.Mutex
	byAge     list.List
	elements  map[net.Conn]*list.Element
	byVisitor map[string]int
}

func newLoiterers(proxies access.Proxies, perVisitor int) *loiterers {
	return &loiterers{proxies: proxies, perVisitor: perVisitor, elements: map[net.Conn]*list.Element{}, byVisitor: map[string]int{}}
}

func (l *loiterers) note(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.forget(conn); state != http.StateNew && state != http.StateIdle {
		return
	}
	remote := conn.RemoteAddr().String()
	visitor := access.Visitor(remote)
	if l.perVisitor > 0 && l.byVisitor[visitor] >= l.perVisitor && !l.proxies.Has(remote) {
		_ = bare(conn).Close()
		return
	}
	l.elements[conn] = l.byAge.PushBack(conn)
	if l.byVisitor[visitor]++; l.byAge.Len() > maxLoiterers {
		oldest := l.byAge.Front().Value.(net.Conn)
		l.forget(oldest)
		_ = bare(oldest).Close()
	}
}

func (l *loiterers) forget(conn net.Conn) {
	element := l.elements[conn]
	if element == nil {
		return
	}
	l.byAge.Remove(element)
	delete(l.elements, conn)
	visitor := access.Visitor(conn.RemoteAddr().String())
	if l.byVisitor[visitor]--; l.byVisitor[visitor] == 0 {
		delete(l.byVisitor, visitor)
	}
}

// bare returns the connection under TLS. Closing a TLS connection writes to it,
// which a stalled client would hold up.
func bare(conn net.Conn) net.Conn {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return secure.NetConn()
	}
	return conn
}
