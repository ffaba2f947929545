package driver

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/params"
)

// Cursors that users hold are sealed with this text.
func TestGrantOfTheTextNullKeepsItsSpelling(t *testing.T) {
	grant, err := tables.ParseGrant(params.Lists{"where.team": {"null", "a,b"}})
	if want := "where.team=%22a%2Cb%22&where.team=null false false false"; err != nil || grant.String() != want {
		t.Errorf("got %s, %v", grant, err)
	}
}
