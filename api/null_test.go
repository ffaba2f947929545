package api_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestNullIsRefusedAndItsTextIsFound(t *testing.T) {
	t.Parallel()
	db := harness.NewTenants(t)
	db.Do("INSERT INTO orders (id, note) VALUES (1, NULL), (2, 'null'), (3, 'NULL')")
	s := harness.ServeInProcess(t, "table", db, harness.Options{API: api.Options{JWTSecrets: signingSecrets, Tokens: []string{"master"}}})
	const page = "/events?tables=orders&from=snapshot&access_token="

	for _, request := range [][2]string{{"&where.note=null", ""}, {"", `{"where.note":["a",null]}`}, {"", `{"where.note":"null"}`}} {
		status, body := s.Ask("POST", page+"master"+request[0], request[1])
		if status != 400 || !strings.Contains(body, `"field":"where.note"`) || !strings.Contains(body, `NULL matches nothing`) || !strings.Contains(body, `\"null\" in double quotes`) {
			t.Errorf("%q got %d %s", request, status, body)
		}
	}
	for name, query := range map[string]string{
		"quotes":       "master&where.note=%22null%22",
		"client.Where": "master&" + url.Values{"where.note": client.Where("null")}.Encode(),
		"a grant":      tokenFor(t, "tables=orders&where.note=null"),
	} {
		if _, body := s.Ask("GET", page+query, ""); gjson.Get(body, `events.#(type=="change")#.key.id`).Raw != `["2"]` {
			t.Errorf("%s got %s", name, body)
		}
	}
}
