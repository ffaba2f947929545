package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/pgfeed/pgfeed/api/internal/console"
	"github.com/pgfeed/pgfeed/api/internal/queues"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/reader"
)

// feed is what a server has under one name. It never changes.
type feed struct {
	// handler is nil while no hub is mounted, and absence then says why.
	handler http.Handler
	absence *reader.Error
	health  health
	// stop ends its sessions, and drops those that outlast the grace. It may be called again.
	stop func(grace context.Context)
}

// Expect has a name answer 503 with a reason, which clients may see, until a hub is mounted there.
func (s *Server) Expect(name, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if present := s.feeds[name]; present == nil || present.handler == nil {
		s.put(name, &feed{absence: &reader.Error{Code: reader.CodeUnavailable, Retry: true, Message: reason}})
	}
}

// put needs the caller to hold mu.
func (s *Server) put(name string, f *feed) {
	if s.feeds[name] == nil {
		s.names = append(slices.Clip(s.names), name)
	}
	s.feeds[name] = f
}

// Mount serves a hub under the name in its options, with its own tokens and limits. Unmount tells its clients to resume, and waits until they have gone.
func (s *Server) Mount(h *fanout.Hub, options Options) (unmount func(), err error) {
	inner := (*hub.Hub)(h)
	options = options.withDefaults()
	options.Name = cmp.Or(options.Name, inner.Source().Kind())
	life, end := context.WithCancelCause(s.life)
	gate, err := newGate(life, s.listener.Addr(), inner.Source().Traits(), options)
	if err != nil {
		end(nil)
		return nil, err
	}
	sessions := session.NewEngine(inner, options.StallTimeout)
	watchers := &queues.Handlers{Engine: sessions, Store: options.Queues, WebRTC: s.peers, Life: life}
	f := &feed{handler: gate, health: health{hub: inner, tokens: gate.tokens, name: options.Name}}
	gate.next = newRoutes(sessions, f.health, watchers, s.feedNames, options)
	var stopping sync.Once
	f.stop = func(grace context.Context) {
		stopping.Do(func() {
			end(session.ErrShuttingDown)
			sessions.Shutdown(grace)
		})
		watchers.Wait()
	}
	unmount = func() {
		grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
		defer cancel()
		// It stays listed meanwhile, so that a server which shuts down waits for its clients too.
		f.stop(grace)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.feeds[options.Name] == f {
			s.put(options.Name, &feed{absence: session.ErrShuttingDown})
		}
	}

	s.mu.Lock()
	if present := s.feeds[options.Name]; present != nil && present.handler != nil {
		err = fmt.Errorf("another hub has the name %s", options.Name)
	} else if err = context.Cause(s.life); err == nil {
		s.put(options.Name, f)
	}
	s.mu.Unlock()
	if err != nil {
		unmount()
		return nil, err
	}
	return unmount, nil
}

func (s *Server) feedNames() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.names
}

func (s *Server) mounted() (feeds []*feed) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, f := range s.feeds {
		if f.handler != nil {
			feeds = append(feeds, f)
		}
	}
	return feeds
}

// route gives an only feed the paths at the root too.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	name, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	s.mu.RLock()
	f, names := s.feeds[name], s.names
	if len(names) == 1 {
		f = s.feeds[names[0]]
	} else if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
		f = nil
	}
	s.mu.RUnlock()
	if f != nil && f.handler != nil {
		f.handler.ServeHTTP(w, r)
		return
	}

	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch {
	case r.URL.Path == "/healthz", f != nil && rest == "healthz":
		alive(w, r)
	case f != nil && (r.URL.Path == "/readyz" || rest == "readyz"):
		http.Error(w, f.absence.Error(), http.StatusServiceUnavailable)
	case f != nil:
		// The reason tells nothing of the data, and a page must be able to read it to try again.
		w.Header().Set("Access-Control-Allow-Origin", "*")
		refuseAnyClient(w, r, f.absence)
	case r.URL.Path == "/readyz":
		s.ready(w, r)
	case r.URL.Path == "/":
		console.ServeChoice(w, names)
	default:
		wire.Refuse(w, r, &reader.Error{Code: reader.CodeNotFound, Message: fmt.Sprintf("no feed has the name %.64q; the page at / lists them", name)})
	}
}

// ready answers as soon as any feed is, so that one whose database hangs delays no probe.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	feeds := s.mounted()
	answers := make(chan error, len(feeds))
	for _, f := range feeds {
		asking.Go(func() { answers <- f.health.readiness(ctx) })
	}
	for range feeds {
		if <-answers == nil {
			alive(w, r)
			return
		}
	}
	http.Error(w, "no feed is ready; /NAME/readyz has each one's reason", http.StatusServiceUnavailable)
}
