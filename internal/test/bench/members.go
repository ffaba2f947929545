package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	timeToLoad    metric = "s to load all"
	changeLatency metric = "ms for a change"
	endLatency    metric = "ms for a removal"

	// Each user is in three projects, so a project has six members.
	projectMembers = 6

	membersSQL = `
		CREATE TABLE projects (id int PRIMARY KEY, name text);
		CREATE TABLE members (user_id text, project_id int, PRIMARY KEY (user_id, project_id));
		CREATE TABLE tasks (id int PRIMARY KEY, project_id int, owner text, private bool, done bool, due date, body text);
		CREATE TABLE notices (id int PRIMARY KEY, user_id text, is_read bool);
		CREATE INDEX ON tasks (project_id);
		CREATE INDEX ON notices (user_id, id);
		INSERT INTO projects SELECT n, 'project' FROM generate_series(0, %[2]d - 1) n;
		INSERT INTO members SELECT n, (n + k) %% %[2]d FROM generate_series(0, %[1]d - 1) n, generate_series(0, 2) k;
		INSERT INTO notices SELECT -n, n - 1, false FROM generate_series(1, %[1]d) n;
		ANALYZE`

	membersFile = `
feeds:
  - source: table
    jwt-secret: %s
    access:
      - {table: projects, where: "id IN (SELECT project_id FROM members WHERE user_id = :sub)"}
      - table: tasks
        where: project_id IN (SELECT project_id FROM members WHERE user_id = :sub) AND (NOT private OR owner = :sub)
        columns: [id, project_id, done, due, body]
      - {table: notices, where: "user_id = :sub"}
`
)

// page is users who each keep four lists on one socket.
type page struct {
	users, projects int
	// secret is empty if the lists have their own filters, and there are no rules.
	secret string
}

func membersWorkload(ctx context.Context, b *bench) (report, error) {
	const byTenant, byRule, byRuleForFewer = "where.NAME", "access rules", "access rules, a tenth of the users"
	users := b.count(10_000)
	of := func(name string, users int, secret string) contender {
		p := page{users: users, projects: max(3, users/2), secret: secret}
		return b.onTables(name, fmt.Sprintf(membersSQL, p.users, p.projects), []string{"projects", "members", "tasks", "notices"},
			func(ctx context.Context, db *database) (figures, error) { return p.measure(ctx, b, db) })
	}
	secret := rand.Text() + rand.Text()
	rows, err := b.compare(ctx, of(byTenant, users, ""), of(byRule, users, secret), of(byRuleForFewer, max(6, users/10), secret))
	return report{
		load: fmt.Sprintf("%d users keep four lists on one socket each, and get a task every 1.25 s. They load snapshots from one server, and resume on the next. "+
			"Times run from a server's start, or from before a statement is sent.", users),
		columns: []metric{cpuPerDelivery, peakMemory, timeToLoad, timeToLive, changeLatency, endLatency},
		rows:    rows,
		targets: []target{
			{of: byRule, metric: peakMemory, atMost: 400},
			{of: byRule, against: byTenant, metric: cpuPerDelivery, atMost: 1.5},
			{of: byRule, against: byRuleForFewer, metric: cpuPerDelivery, atMost: 1.3},
			{of: byRule, metric: timeToLive, atMost: 30},
		},
	}, err
}

// requests returns the members of each list's message.
func (p page) requests(user int) []string {
	if p.secret != "" {
		return []string{
			`"tables":"projects"`, `"tables":"tasks","where":"NOT done"`, `"tables":"notices","where":"NOT is_read"`,
			`"tables":"tasks","where":"done AND due BETWEEN '2030-01-07' AND '2030-01-13'"`,
		}
	}
	own := fmt.Sprintf("[%d,%d,%d]", user%p.projects, (user+1)%p.projects, (user+2)%p.projects)
	return []string{
		`"tables":"projects","where.id":` + own, `"tables":"tasks","where.done":false,"where.project_id":` + own, fmt.Sprintf(`"tables":"notices","where.user_id":%d`, user),
		`"tables":"tasks","where.done":true,"where.project_id":` + own,
	}
}

// visit is one user's page.
type visit struct {
	cursors [4]string
	tasks   []receipt
	// heardAt is when its last task or error came, in Unix nanoseconds.
	heardAt atomic.Int64
}

func (p page) measure(ctx context.Context, b *bench, db *database) (figures, error) {
	flags := []string{"--source", "table", "--public"}
	if p.secret != "" {
		flags = []string{"--config", filepath.Join(b.folder, "members.yaml"), "--source", "table"}
		if err := os.WriteFile(flags[1], fmt.Appendf(nil, membersFile, p.secret), 0o600); err != nil {
			return nil, err
		}
	}
	kind, visits, result := b.pgfeed(pgfeedName, tableProtocol, append(flags, "--max-subscribers", "50000")...), make([]visit, p.users), figures{}
	for _, timed := range []metric{timeToLoad, timeToLive} {
		began := time.Now()
		_, err := b.measureServer(ctx, kind, db, func(srv server) (_ figures, err error) {
			clients := newAudience(ctx)
			defer func() { err = cmp.Or(clients.dismiss(), err) }()
			for user := range visits {
				clients.start(func() error { return p.follow(clients, srv, user, &visits[user]) })
			}
			err = clients.await(&clients.subscribed, 4*p.users)
			if result[timed] = time.Since(began).Seconds(); err == nil && timed == timeToLive {
				err = p.work(clients, b, db, srv, visits, result)
			}
			used, unread := usageOf(srv.pid)
			result[peakMemory] = max(result[peakMemory], used.peakResidentMiB)
			return nil, cmp.Or(err, unread)
		})
		if err != nil {
			return nil, err
		}
	}
	for user := range visits {
		if tasks := visits[user].tasks; !slices.IsSortedFunc(tasks, func(a, b receipt) int { return cmp.Compare(a.seq, b.seq+1) }) ||
			slices.ContainsFunc(tasks, func(r receipt) bool { return (int(r.seq)-user%p.projects+p.projects)%p.projects > 2 }) {
			return nil, fmt.Errorf("user %d got the tasks %v", user, tasks)
		}
	}
	return result, nil
}

// follow counts each list as subscribed once it is live.
func (p page) follow(clients *audience, srv server, user int, v *visit) error {
	var messages []string
	if p.secret != "" {
		// Signing with HS256 cannot fail.
		token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": strconv.Itoa(user), "exp": time.Now().Add(time.Hour).Unix()}).SignedString([]byte(p.secret))
		messages = append(messages, `{"type":"token","token":"`+token+`"}`)
	}
	for list, request := range p.requests(user) {
		messages = append(messages, fmt.Sprintf(`{"type":"subscribe","subscription":"%d","from":"snapshot","cursor":%q,%s}`, list, v.cursors[list], request))
	}
	s, err := clients.dial(srv, "/table/stream", messages)
	if err != nil {
		return err
	}
	defer s.close()
	for isLive := [4]bool{}; ; {
		message, err := s.next()
		if err != nil {
			return err
		}
		name, _ := valueAfter(message, []byte(`"subscription":"`))
		id, _ := valueAfter(message, keyMarker)
		switch {
		case bytes.Contains(message, []byte(`"code":"generation_changed"`)):
			v.heardAt.Store(s.readAt)
		case name == nil || bytes.HasPrefix(message, []byte(`{"type":"error"`)):
			return fmt.Errorf("the server said %s", message)
		case bytes.Contains(message, []byte(`"op":"insert"`)):
			number, _ := strconv.ParseInt(string(id), 10, 64)
			v.tasks = append(v.tasks, receipt{seq: number})
			v.heardAt.Store(s.readAt)
			clients.delivered.Add(1)
		case !isLive[name[0]-'0'] && bytes.Contains(message, []byte(`"live":true`)):
			cursor, _ := valueAfter(message, []byte(`"cursor":"`))
			isLive[name[0]-'0'], v.cursors[name[0]-'0'] = true, string(cursor)
			clients.subscribed.Add(1)
		}
	}
}

// work writes tasks, each for the project that its id gives, and then removes members.
func (p page) work(clients *audience, b *bench, db *database, srv server, visits []visit, result figures) error {
	const insertSQL = `INSERT INTO tasks SELECT n, n % $3, 'x', false, false, '2030-01-01', repeat('x', 100) FROM generate_series($1::int, $2) n`
	written, perCommit := 0, max(1, p.users/projectMembers/25)
	write := func(commits int) (usage, error) {
		for pace := time.Tick(50 * time.Millisecond); commits > 0; commits, written = commits-1, written+perCommit {
			_, err := db.pool.Exec(clients.ctx, insertSQL, written, written+perCommit-1, p.projects)
			if err = cmp.Or(err, clients.wait(pace)); err != nil {
				return usage{}, err
			}
		}
		err := clients.await(&clients.delivered, written*projectMembers)
		used, unread := usageOf(srv.pid)
		return used, cmp.Or(err, unread)
	}
	before, err := write(b.count(40))
	delivered := clients.delivered.Load()
	after, failure := write(b.count(200))
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	result[cpuPerDelivery] = microseconds(after.cpu-before.cpu) / float64(clients.delivered.Load()-delivered)

	latencies := map[metric][]float64{}
	timeUntilHeard := func(m metric, user int, sql string, arguments ...any) error {
		began := time.Now()
		_, err := db.pool.Exec(clients.ctx, sql, arguments...)
		if err = cmp.Or(err, clients.await(&visits[user].heardAt, int(began.UnixNano()))); err == nil {
			latencies[m] = append(latencies[m], milliseconds(time.Duration(visits[user].heardAt.Load()-began.UnixNano())))
		}
		return cmp.Or(err, clients.wait(time.After(20*time.Millisecond)))
	}
	for user := 0; err == nil && user < min(b.count(50), p.projects); user++ {
		id := (written/p.projects+1)*p.projects + user
		if err = timeUntilHeard(changeLatency, user, insertSQL, id, id, p.projects); err == nil && p.secret != "" {
			err = timeUntilHeard(endLatency, user, "DELETE FROM members WHERE user_id = $1 AND project_id = $2", strconv.Itoa(user), user)
		}
	}
	for m, times := range latencies {
		result[m] = quantile(slices.Sorted(slices.Values(times)), 0.5)
	}
	return err
}
