package fanout_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

// shop is a hub of the table users, whose first row once had the password "hush".
type shop struct {
	*pgtest.Database
	t   *testing.T
	hub *fanout.Hub
}

func newShop(t *testing.T) *shop { return newShopIn(t, pgtest.New(t), fanout.Options{}) }

func newShopIn(t *testing.T, db *pgtest.Database, options fanout.Options) *shop {
	s := &shop{Database: db, t: t}
	s.Do("CREATE TABLE users (id int PRIMARY KEY, tenant int, name text, password text)")
	must(t, migrations.Up(t.Context(), s.Pool, migrations.Table))
	s.track()
	options.Logger = pgtest.Logger(t)
	s.hub = fanout.New(s.Pool, changelog.New(s.Pool, changelog.Options{}), options)
	pgtest.Run(t, s.hub.Run)
	s.Do("INSERT INTO users VALUES (1, 7, 'ann', 'hush'), (2, 8, 'bob', 'hush'); UPDATE users SET password = NULL")
	return s
}

func (s *shop) track(columns ...string) {
	_, err := changelog.Track(s.t.Context(), s.Pool, "users", columns)
	must(s.t, err)
}

func request(query string) reader.Request {
	parsed, _ := url.ParseQuery(query)
	return reader.Request(parsed)
}

func granting(t *testing.T, grants ...string) context.Context {
	requests := []reader.Request{}
	for _, grant := range grants {
		requests = append(requests, request(grant))
	}
	return fanout.WithGrants(pgtest.Context(t), requests)
}

// read returns the changes up to the present, and the cursor that follows them.
func (s *shop) read(ctx context.Context, query string) (changes, cursor string, err error) {
	subscription, err := s.hub.Subscribe(ctx, request(query+"&end_at=now"))
	if err != nil {
		return "", "", err
	}
	defer subscription.Close()
	for event, err := range subscription.All(ctx) {
		if err != nil {
			return changes, cursor, err
		}
		if cursor = event.Cursor.String(); gjson.GetBytes(event.JSON, "cursor").Str != cursor {
			s.t.Errorf("%s has the cursor %s", event.JSON, cursor)
		}
		if change, isChange := event.Value.(*changelog.Change); isChange {
			changes += fmt.Sprintf("%s %s%s ", change.Op, event.Data, change.Old)
		}
	}
	return changes, cursor, nil
}

const tenant7 = "tables=users&where.tenant=7"

func TestGrantShowsThePresent(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	status, err := s.hub.Status(t.Context())
	must(t, err)
	for query, word := range map[string]string{
		"from=OLDEST": "history", "after_seq=0&generation=" + status.Generation: "history",
		"after_time=" + time.Now().UTC().Format(time.RFC3339Nano): "history", "include=OLD": "old", "from=snapshot&include=commits,context": "context",
	} {
		t.Run(query, func(t *testing.T) {
			others := strings.Replace("&allow=history,old,context", word, "", 1)
			for _, grant := range []string{tenant7, tenant7 + others, "allow="} {
				_, _, err := s.read(granting(t, grant), query)
				readertest.WantError(t, err, reader.CodeForbidden, word)
			}
			for _, grant := range []string{"", tenant7 + "&allow=" + word} {
				_, _, err := s.read(granting(t, grant), query)
				must(t, err)
			}
		})
	}
	if changes, _, err := s.read(granting(t, tenant7), "from=snapshot&include=commits,schema,resets"); err != nil || !strings.Contains(changes, "ann") || strings.Contains(changes, "hush") {
		t.Errorf("the present is %s and %v", changes, err)
	}
	_, _, err = s.read(granting(t, tenant7+"&allow=histroy"), "")
	readertest.WantError(t, err, reader.CodeForbidden, "histroy")
}

func TestCursorBelongsToItsGrant(t *testing.T) {
	t.Parallel()
	s, unlimited := newShop(t), pgtest.Context(t)
	cursorOf := func(ctx context.Context, query string) string {
		_, cursor, err := s.read(ctx, query)
		must(t, err)
		return cursor
	}
	const two = "tables=users&where.tenant=7,9"
	own, ofAll, unsealed := cursorOf(granting(t, two), "from=snapshot"), cursorOf(granting(t, ""), ""), cursorOf(unlimited, "")
	_, seal, _ := strings.Cut(own, ".")
	first, err := s.hub.Subscribe(unlimited, request("from=oldest"))
	must(t, err)
	defer first.Close()
	greeting, err := first.Next(unlimited)
	must(t, err)
	oldest := greeting[0].Cursor.String()
	s.Do("UPDATE users SET name = 'renamed'")

	for name, test := range map[string]struct {
		ctx       context.Context
		query     string
		isRefused bool
	}{
		"the same grant":                 {granting(t, "where.tenant=9&where.tenant=7&tables=users"), "cursor=" + own, false},
		"another filter within it":       {granting(t, two), "where.tenant=7&ops=update&cursor=" + own, false},
		"its grant after another":        {granting(t, "tables=users&where.tenant=8", two), "cursor=" + own, false},
		"no grant's cursor with history": {granting(t, two+"&allow=history"), "cursor=" + unsealed, false},
		"another tenant":                 {granting(t, "tables=users&where.tenant=8"), "cursor=" + own, true},
		"a narrower grant":               {granting(t, tenant7), "cursor=" + own, true},
		"another grant with history":     {granting(t, tenant7+"&allow=history"), "cursor=" + own, true},
		"the empty grant":                {granting(t, ""), "cursor=" + own, true},
		"no grant":                       {unlimited, "cursor=" + own, true},
		"the empty grant's cursor":       {granting(t, two+"&allow=history"), "cursor=" + ofAll, true},
		"no grant's cursor":              {granting(t, two), "cursor=" + unsealed, true},
		"its seal on an earlier cursor":  {granting(t, two), "cursor=" + oldest + "." + seal, true},
		"its seal with an earlier start": {granting(t, two), "cursor=" + oldest + ".A" + seal[1:], true},
	} {
		t.Run(name, func(t *testing.T) {
			changes, _, err := s.read(test.ctx, test.query)
			if test.isRefused {
				readertest.WantError(t, err, reader.CodeGenerationChanged, "grant")
			} else if want := `update {"id":1,"tenant":7,"name":"renamed","password":null} `; err != nil || changes != want {
				t.Errorf("got %s and %v, want %s", changes, err, want)
			}
		})
	}
}

func TestGrantDoesNotStartBeforeWhatWaitsToBeNumbered(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	release := s.Hold("SELECT pgfeed.lock_log()")
	s.Do("UPDATE users SET password = 'hush'; UPDATE users SET password = NULL")
	_, err := s.hub.Subscribe(granting(t, tenant7), request("from=snapshot"))
	readertest.WantError(t, err, reader.CodeUnavailable, "still being numbered")
	release()
	pgtest.Eventually(t, "it is accepted", func() bool {
		changes, _, err := s.read(granting(t, tenant7), "from=snapshot")
		if strings.Contains(changes, "hush") {
			t.Fatalf("it got %s", changes)
		}
		return err == nil
	})
}

func TestHiddenColumnComesNeitherFromTheBufferNorFromAReplica(t *testing.T) {
	t.Parallel()
	primary := pgtest.Own(t)
	db := pgtest.NewIn(t, primary)
	replica := db.On(pgtest.Standby(t, primary))
	s := newShopIn(t, db, fanout.Options{History: changelog.New(replica.Pool, changelog.Options{})})
	live, err := s.hub.Subscribe(t.Context(), request("include=resets"))
	must(t, err)
	defer live.Close()
	before, err := readUntil(t, live, isLive)
	must(t, err)
	s.Do("UPDATE users SET name = 'anna', password = 'hush'")
	_, err = readUntil(t, live, func(event *reader.Event) bool { return strings.Contains(string(event.Data), "hush") })
	must(t, err)
	s.AwaitReplay(replica)
	replica.Do("SELECT pg_wal_replay_pause()")

	s.track("name")
	for _, start := range []string{"from=oldest", "cursor=" + before.Cursor.String()} {
		if changes, _, err := s.read(pgtest.Context(t), "include=old,resets&"+start); err != nil || !strings.Contains(changes, "ann") || strings.Contains(changes, "password") {
			t.Errorf("%s gives %s and %v", start, changes, err)
		}
	}
}

func TestErrorsOfAHubAreClassifiedAsTheManualSays(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Own(t)
	s := newShopIn(t, pgtest.NewIn(t, postgres), fanout.Options{})
	wantClass := func(err error, want reader.Class) {
		t.Helper()
		if err == nil || reader.Classify(err) != want {
			t.Errorf("%v is not of class %d", err, want)
		}
	}
	ending, err := s.hub.Subscribe(t.Context(), request("end_at=now"))
	must(t, err)
	_, err = readUntil(t, ending, isTrace)
	wantClass(err, reader.Ended)
	ending.Close()

	s.Do("ALTER TABLE pgfeed.log_state RENAME TO away")
	_, err = s.hub.Subscribe(t.Context(), nil)
	wantClass(err, reader.Blocked)
	postgres.Stop()
	_, err = s.hub.Subscribe(t.Context(), request("from=oldest"))
	wantClass(err, reader.Transient)
}

func TestClaimsAreHeldToTheRules(t *testing.T) {
	t.Parallel()
	rules, err := fanout.ParseRules([]fanout.Rule{{Table: "users", Where: "tenant = :tenant", Columns: []string{"name"}}})
	must(t, err)
	s := newShopIn(t, pgtest.New(t), fanout.Options{Access: rules})
	for want, claims := range map[string]map[string]any{`snapshot {"name":"bob"}`: {"tenant": 8}, "": {"sub": "ann"}} {
		if got, _, err := s.read(fanout.WithClaims(pgtest.Context(t), claims), "from=snapshot"); err != nil || strings.TrimSpace(got) != want {
			t.Errorf("%v gets %q, %v", claims, got, err)
		}
	}
	if _, _, err := s.read(fanout.WithClaims(pgtest.Context(t), map[string]any{"tenant": t.Error}), "from=snapshot"); reader.Classify(err) != reader.Blocked {
		t.Errorf("claims that are not JSON get %v", err)
	}
}
