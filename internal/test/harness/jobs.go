package harness

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Jobs is a tracked table whose rows become items.
type Jobs struct {
	T    *testing.T
	DB   *pgtest.Database
	Last int
}

var withJobs = pgtest.Template{Prepare: trackJobs}

func NewJobs(t *testing.T) *Jobs { return &Jobs{T: t, DB: withJobs.New(t)} }

func NewJobsIn(t *testing.T, db *pgtest.Database) *Jobs {
	trackJobs(t, db)
	return &Jobs{T: t, DB: db}
}

// NewJobsFromWAL has the capture from the WAL, in a Postgres of its own.
func NewJobsFromWAL(t *testing.T) *Jobs {
	j := NewJobsIn(t, pgtest.Alone(t))
	MustRun(t, "migrate", "--source", "table", "--capture", "wal", "--database-url", j.DB.URL)
	return j
}

func trackJobs(t testing.TB, db *pgtest.Database) {
	db.Do("CREATE TABLE jobs (id int PRIMARY KEY, body text)")
	Track(t, db, "jobs")
}

func (j *Jobs) Serve() *Server {
	return Serve(j.T, "table", j.DB.URL, append(WithQueues, "--public")...)
}

func (j *Jobs) Add(count int) {
	j.DB.Do("INSERT INTO jobs SELECT generate_series($1::int + 1, $1::int + $2::int)", j.Last, count)
	j.Last += count
}

const RefuseItems = `
	CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full USING MESSAGE = 'a secret of the database'; END $$;
	CREATE TRIGGER refuse BEFORE INSERT ON pgfeed.queue_items FOR EACH ROW`

// WithJobs returns a server whose table has so many jobs, for queues that start from the oldest.
func WithJobs(t *testing.T, count int) (*Jobs, *Server) {
	j := NewJobs(t)
	s := j.Serve()
	j.Add(count)
	return j, s
}

// AddTo inserts a job for each letter, which is its body and so its group.
func (j *Jobs) AddTo(groups string) {
	j.DB.Do("INSERT INTO jobs SELECT $1 + n, body FROM unnest(string_to_array($2, NULL)) WITH ORDINALITY new (body, n)", j.Last, groups)
	j.Last += len(groups)
}

// AddLarge adds an item that no connection's buffers can hold.
func (j *Jobs) AddLarge() {
	j.Last++
	j.DB.Do("INSERT INTO jobs VALUES ($1, repeat('x', 3000000))", j.Last)
}

func (j *Jobs) AwaitCount(what string, want int64, sql string) {
	j.T.Helper()
	eventually(j.T, what, func() bool { return j.DB.Count(sql) == want })
}

func (j *Jobs) AwaitItems(count int64) {
	j.T.Helper()
	j.AwaitCount("the queue has its items", count, "SELECT count(*) FROM pgfeed.queue_items")
}

func (j *Jobs) AwaitLeased(count int64) {
	j.T.Helper()
	j.AwaitCount("the items are leased", count, "SELECT count(*) FROM pgfeed.queue_items WHERE leased_until > now()")
}

func (j *Jobs) DoctorArgs() []string {
	return []string{"doctor", "--source", "table", "--database-url", j.DB.URL}
}
