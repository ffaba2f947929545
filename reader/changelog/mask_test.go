package changelog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

const users = "CREATE TABLE users (id int PRIMARY KEY, name text, password_hash text);"

// history spells the rows and the columns in all of the log.
func (s *store) history() string {
	var text []string
	for _, m := range s.subscribe("from=oldest&include=resets,old,schema").Drain().Messages {
		switch m.Type {
		case "change":
			text = append(text, string(m.Data)+string(m.Old))
		case "schema":
			text = append(text, fmt.Sprint(m.Columns))
		}
	}
	return strings.Join(text, " ")
}

func TestHiddenColumnsStayHidden(t *testing.T) {
	t.Parallel()
	const earlier = `{"id":1,"name":"ann"} {"id":1,"name":"anne"}{"id":1,"name":"ann"} [`
	for name, then := range map[string]func(*store){
		"at once":                 func(*store) {},
		"after track is repeated": func(s *store) { s.track("users") },
		"after a rename and a mend": func(s *store) {
			s.write("ALTER TABLE users RENAME name TO login; ALTER TABLE users DISABLE TRIGGER ALL")
			s.track("users")
		},
		"after another column is listed": func(s *store) {
			s.Do("ALTER TABLE users ADD email text")
			s.track("users", "name", "email")
		},
		"after untrack": func(s *store) {
			s.write("INSERT INTO users VALUES (2, 'bob', 'hush')")
			_, err := changelog.Untrack(s.t.Context(), s.Pool, "users")
			must(s.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, users, "users")
			// The updates have yet to be numbered as the list is narrowed.
			s.write("INSERT INTO users VALUES (1, 'ann', 'hush')")
			s.Do("UPDATE users SET password_hash = 'hush again'; UPDATE users SET name = 'anne'")
			s.track("users", "name")
			then(s)
			s.write("INSERT INTO users VALUES (3, 'carol', 'hush')")
			if got := s.history(); !strings.HasPrefix(got, earlier) || strings.Contains(got, "hush") || strings.Contains(got, "password") {
				t.Errorf("the log gives %s", got)
			}
		})
	}
}

func TestHiddenColumnCannotBeFiltered(t *testing.T) {
	t.Parallel()
	s := newStore(t, users, "users")
	before := s.subscribe("").Cursor
	s.write("INSERT INTO users VALUES (1, 'ann', 'hush')")
	s.track("users", "name")
	for _, guess := range []string{"hush", "wrong"} {
		wantError(t, s.refusal("cursor="+before+"&where.password_hash="+guess), reader.CodeBadRequest, "has left it out")
	}
	wantTranscript(t, s.subscribe("include=resets&where.name=ann&cursor="+before), "insert 1, reset public.users")
}

func TestOnlyAllColumnsRemovesTheList(t *testing.T) {
	t.Parallel()
	s := newStore(t, users, "users")
	s.write("INSERT INTO users VALUES (1, 'ann', 'first')")
	s.track("users", "name")
	client := s.subscribe("")
	s.track("users")
	s.write("INSERT INTO users VALUES (2, 'bob', 'second')")
	wantTranscript(t, client, "insert 2")

	_, err := changelog.TrackAllColumns(t.Context(), s.Pool, "users")
	must(t, err)
	s.write("INSERT INTO users VALUES (3, 'carol', 'third')")
	if got := s.history(); !strings.Contains(got, "first") || strings.Contains(got, "second") || !strings.Contains(got, "third") {
		t.Errorf("the log gives %s", got)
	}
}

func TestListThatWasNarrowedBeforeAnUpgradeHidesEarlierChanges(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	s := &store{Database: db, t: t, source: changelog.New(db.Pool, changelog.Options{})}
	s.Do(users)
	db.InstallFormat(2)
	for _, step := range []string{
		"SELECT pgfeed.track('users', NULL)", "INSERT INTO users VALUES (1, 'ann', 'hush')", "SELECT pgfeed.track('users', '{name}')",
		"ALTER TABLE users RENAME name TO login", "INSERT INTO users VALUES (2, 'bob', 'hush')",
	} {
		s.Do(step)
		s.Do("SELECT pgfeed.sequence_changes(100)")
	}
	must(t, migrations.Up(t.Context(), s.Pool, migrations.Table))
	if got := s.history(); !strings.Contains(got, `{"id":1,"name":"ann"}`) || !strings.Contains(got, `{"id":2,"login":"bob"}`) || strings.Contains(got, "hush") {
		t.Errorf("the log gives %s", got)
	}
}

func TestNameWithCapitalsGetsAHint(t *testing.T) {
	t.Parallel()
	s := newStore(t, `CREATE TABLE "Outbox" (id int PRIMARY KEY); CREATE TABLE "Order Lines" (id int PRIMARY KEY)`, `"Outbox"`)
	_, ofTrack := changelog.Track(t.Context(), s.Pool, "Outbox", nil)
	_, ofSpaces := changelog.Track(t.Context(), s.Pool, "Order Lines", nil)
	_, ofUntrack := changelog.Untrack(t.Context(), s.Pool, "Outbox")
	for _, err := range []error{ofTrack, ofSpaces, ofUntrack} {
		if text := fmt.Sprint(err); !strings.Contains(text, "needs double quotes") || strings.Contains(text, "SQLSTATE") {
			t.Errorf("got %v", err)
		}
	}
}
