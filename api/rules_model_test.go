package api_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var modelUsers = []string{"ann", "bob", "cat"}

type modelTask struct {
	project      int
	owner, title string
	isPrivate    bool
}

// projects is the database after one transaction.
type projects struct {
	tasks map[string]modelTask
	// has holds "ann" while she is active, and "ann 1" while she is a member of that project.
	has map[string]bool
	// lastSeq is that of the transaction's last change.
	lastSeq int64
	sql     string
}

// shownTo returns what projectRules let a user see.
func (p projects) shownTo(user string) map[string]string {
	rows := map[string]string{}
	for id, task := range p.tasks {
		if p.has[user] && p.has[fmt.Sprint(user, " ", task.project)] && (!task.isPrivate || task.owner == user) {
			rows[id] = fmt.Sprintf(`{"project_id":%d,"title":%q}`, task.project, task.title)
		}
	}
	return rows
}

func (p projects) accessOf(user string) (access []string) {
	for key, has := range p.has {
		if has && strings.HasPrefix(key, user) {
			access = append(access, key)
		}
	}
	return slices.Sorted(slices.Values(access))
}

// next changes each row once at most, and gives each task a title that no other has had.
func (p projects) next(random *rand.Rand) projects {
	next := projects{tasks: maps.Clone(p.tasks), has: maps.Clone(p.has), lastSeq: p.lastSeq}
	var statements []string
	for _, number := range random.Perm(20)[:1+random.IntN(6)] {
		id, task := fmt.Sprint(number), modelTask{random.IntN(3), modelUsers[random.IntN(3)], fmt.Sprint("t", next.lastSeq, "-", number), random.IntN(4) == 0}
		sql := fmt.Sprintf("INSERT INTO tasks VALUES (%s, %d, '%s', %t, '%s', 99) ON CONFLICT (id) DO UPDATE SET (project_id, owner, private, title) = (%[2]d, '%[3]s', %[4]t, '%[5]s')",
			id, task.project, task.owner, task.isPrivate, task.title)
		_, exists := next.tasks[id]
		if next.tasks[id] = task; exists && random.IntN(5) == 0 {
			sql = "DELETE FROM tasks WHERE id = " + id
			delete(next.tasks, id)
		}
		statements = append(statements, sql)
	}
	user, project := modelUsers[random.IntN(3)], random.IntN(3)
	switch key, choice := fmt.Sprint(user, " ", project), random.IntN(16); {
	case choice == 0 || choice < 8 && !p.has[user]:
		next.has[user] = !p.has[user]
		statements = append(statements, fmt.Sprintf("UPDATE users SET active = %t WHERE id = '%s'", next.has[user], user))
	case choice < 4 && p.has[key]:
		next.has[key], statements = false, append(statements, fmt.Sprintf("DELETE FROM members WHERE (user_id, project_id) = ('%s', %d)", user, project))
	case choice < 6 && !p.has[key]:
		next.has[key], statements = true, append(statements, fmt.Sprintf("INSERT INTO members VALUES ('%s', %d)", user, project))
	}
	random.Shuffle(len(statements), func(i, j int) { statements[i], statements[j] = statements[j], statements[i] })
	next.lastSeq, next.sql = next.lastSeq+int64(len(statements)), strings.Join(statements, ";")
	return next
}

// member keeps a copy, and holds each message to the model.
type member struct {
	*harness.Shared
	user    string
	history []projects
	// begun and committed count the writer's transactions.
	begun, committed *atomic.Int64

	rows   map[string]string
	cursor string
	// since is the last transaction that had committed before its snapshot was asked for.
	since           int64
	changes, starts int
}

func (m *member) start() bool {
	if m.cursor == "" {
		m.rows, m.since, m.starts = map[string]string{}, m.committed.Load(), m.starts+1
	}
	m.Unsubscribe("a")
	return m.take(m.Ask("a", object{"tables": "tasks", "from": "snapshot", "cursor": m.cursor}))
}

// take reports whether the stream goes on.
func (m *member) take(message gjson.Result) bool {
	id, op, data := message.Get("key.id").Str, message.Get("op").Str, message.Get("data").Raw
	switch code := message.Get("code").Str; {
	case code == "generation_changed" || code == "forbidden":
		m.cursor, m.rows = "", map[string]string{}
		return false
	case code != "" && message.Get("retry").Bool():
		return false
	case code != "":
		m.T.Errorf("%s got %s", m.user, message.Raw)
	case op == "snapshot":
		if !slices.ContainsFunc(m.history[m.since:m.begun.Load()+1], func(p projects) bool { return p.shownTo(m.user)[id] == data }) {
			m.T.Errorf("%s could at no time see %s", m.user, message.Raw)
		}
	case op != "":
		tx := slices.IndexFunc(m.history, func(p projects) bool { return p.lastSeq >= message.Get("local_seq").Int() })
		before, after := m.history[tx-1], m.history[tx]
		isAllowed := op == "delete" && before.shownTo(m.user)[id] != "" || op != "delete" && after.shownTo(m.user)[id] == data
		if m.changes++; !isAllowed || !slices.Equal(before.accessOf(m.user), after.accessOf(m.user)) {
			m.T.Errorf("%s got %s, of %s", m.user, message.Raw, after.sql)
		}
	}
	if m.cursor = message.Get("cursor").Str; op == "delete" {
		delete(m.rows, id)
	} else if op != "" {
		m.rows[id] = data
	}
	return true
}

// catchUp takes some of the messages through the present, and reports whether it has had them all.
func (m *member) catchUp(most int) bool {
	messages := m.Sync("a")
	return !slices.ContainsFunc(messages[:min(most, len(messages))], func(message gjson.Result) bool { return !m.take(message) }) && most >= len(messages)
}

func TestNoUserGetsWhatTheirAccessAtThatCommitDidNotAllow(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 4, func(t *testing.T, random *rand.Rand) {
		// Small reads end within transactions and snapshots.
		db, s := serveProjects(t, harness.Options{HistoryRows: 2 + random.IntN(8)}, projectRules...)
		history := []projects{{tasks: map[string]modelTask{}, has: map[string]bool{"ann": true, "bob": true, "cat": true}}}
		for range 300 {
			history = append(history, history[len(history)-1].next(random))
		}
		var (
			begun, committed, changes, starts atomic.Int64
			members                           sync.WaitGroup
			// A member's round lets the writer go on, so that it does not outrun them.
			rounds, last = make(chan struct{}, 8), history[len(history)-1]
		)
		for i := range 2 * len(modelUsers) {
			user, own := modelUsers[i/2], rand.New(rand.NewPCG(random.Uint64(), 0))
			m := &member{Shared: signIn(s, user), user: user, history: history, begun: &begun, committed: &committed}
			members.Go(func() {
				for isLive, isLast := false, false; !isLast || !isLive && (last.has[user] || m.cursor != ""); {
					if i%2 == 0 && len(rounds) < 4 {
						rounds <- struct{}{}
					}
					most := 1 << 20
					if isLast = committed.Load() == int64(len(history)-1); !isLast && own.IntN(4+i%2*40) == 0 {
						most = own.IntN(3)
					}
					isLive = (isLive || m.start()) && m.catchUp(most)
				}
				if want := last.shownTo(user); !maps.Equal(m.rows, want) {
					t.Errorf("%s ends with %v, want %v", user, m.rows, want)
				}
				changes.Add(int64(m.changes))
				starts.Add(int64(m.starts))
			})
		}
		patience := pgtest.Context(t)
		for _, p := range history[1:] {
			select {
			case <-rounds:
			case <-patience.Done():
				t.Fatal("the members have stopped")
			}
			begun.Add(1)
			db.Do(p.sql)
			committed.Add(1)
		}
		members.Wait()
		if changes.Load() < 100 || starts.Load() < 20 {
			t.Errorf("%d changes and %d snapshots show too little", changes.Load(), starts.Load())
		}
	})
}
