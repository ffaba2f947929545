package changelog_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/readertest"
)

func TestSubscriptionsStayWithinTheirGrant(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders+`CREATE TABLE notes (id int PRIMARY KEY, tenant text); CREATE TABLE payroll (id int PRIMARY KEY);
		CREATE SCHEMA audit; CREATE TABLE audit.notes (id int PRIMARY KEY)`, "docs", "notes", "payroll", "audit.notes")
	inSnapshot := s.subscribe("from=snapshot").Cursor
	const tenant = "tables=docs&where.tenant=7"
	for _, tc := range []struct{ grant, request, want string }{
		{tenant, "", "tables=public.docs&where.tenant=7"},
		{tenant, `tables=PUBLIC."docs"&where.TENANT=007&where.body=x&ops=insert`, "ops=insert&tables=public.docs&where.body=x&where.tenant=7"},
		{tenant, "where.id=1", "tables=public.docs&where.id=1&where.tenant=7"},
		{tenant, "where.tenant=7,8", "forbidden: where.tenant"},
		{tenant, `where."tenant"=8`, "forbidden: where.tenant"},
		{tenant, "tables=docs,payroll", "forbidden: tables: it asks for more"},
		{tenant, "tables=nothing&where.x=1", "forbidden: tables: it asks for more"},
		{tenant, "where.nothing=1", "bad_request: where.nothing: public.docs"},
		{"tables=docs,public.notes&where.tenant=7", "where.tenant=07", "forbidden: where.tenant"},
		{"tables=docs,public.notes&where.tenant=7", "tables=notes", "tables=public.notes&where.tenant=7"},
		{"tables=docs,notes", "", `forbidden: the token's grant does not fit this server: tables: "notes"`},
		{"tables=docs,notes", "tables=docs", "tables=public.docs"},
		{"tables=docs&ops=insert,delete", "ops=delete", "ops=delete&tables=public.docs"},
		{"tables=docs&ops=insert", "ops=update", "forbidden: ops"},
		{"tables=docs&ops=insert", "where.body=x", "forbidden: where: the token does not grant the op update"},
		{"tables=docs&ops=delete&where.tenant=7,8", "where.tenant=7", "forbidden: where: the token does not grant the op update"},
		{tenant + "&ops=insert", "where.tenant=007", "ops=insert&tables=public.docs&where.tenant=7"},
		{"tables=docs&ops=insert,update", "where.body=x", "ops=insert&ops=update&tables=public.docs&where.body=x"},
		{"tables=docs&ops=insert", "from=snapshot", "forbidden: from"},
		{"tables=docs&ops=insert", "cursor=" + inSnapshot, "forbidden: from"},
		{"tables=docs&ops=snapshot", "from=snapshot", "ops=snapshot&tables=public.docs"},
		{"table=docs", "", `forbidden: the token's grant does not fit this server: "table"`},
		{"accounts=alice", "tables=docs", "forbidden"},
	} {
		narrowed, err := readertest.Narrow(t.Context(), s.source, tc.request, tc.grant)
		if got := narrowed.Filter.String(); err == nil && got != tc.want {
			t.Errorf("%s within %s is %s, want %s", tc.request, tc.grant, got, tc.want)
		}
		if err != nil && (!strings.HasPrefix(err.Error(), tc.want) || strings.Contains(err.Error(), "payroll") || strings.Contains(err.Error(), "audit")) {
			t.Errorf("%s within %s gets %v, want %s", tc.request, tc.grant, err, tc.want)
		}
	}
}
