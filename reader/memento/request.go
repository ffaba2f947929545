package memento

import (
	"regexp"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
)

// request is a checked subscription. With none of its starts, it starts now.
type request struct {
	filter     filter
	reversible bool

	cursor     *position
	startBlock *int64
	fromOldest bool
}

func parseRequest(raw reader.Request) (request, error) {
	if err := raw.Check("accounts", "actions", "irreversible", "start_block"); err != nil {
		return request{}, err
	}
	lists, err := raw.Lists("accounts", "actions")
	if err != nil {
		return request{}, err
	}
	var r request
	if r.filter, err = parseFilter(lists["accounts"], lists["actions"]); err != nil {
		return request{}, err
	}
	irreversible, err := raw.Bool("irreversible")
	if err != nil {
		return request{}, err
	}
	r.reversible = !irreversible
	return r, r.parseStart(raw)
}

func (r *request) parseStart(raw reader.Request) error {
	cursor, err := raw.Cursor(cursorSource)
	if err != nil {
		return err
	}
	if cursor != nil {
		at, err := decodePosition(*cursor)
		r.cursor = &at
		return err
	}

	start, err := raw.Start("start_block")
	switch start {
	case "from":
		from, err := raw.From("now", "oldest")
		r.fromOldest = from == "oldest"
		return err
	case "start_block":
		block, _, err := raw.Number(start)
		r.startBlock = &block
		return err
	}
	return err
}

func parseFilter(accounts, actions []string) (filter, error) {
	var f filter
	if accounts != nil {
		f.accounts = make(set, len(accounts))
	}
	for _, typed := range accounts {
		account, ok := parseName(typed)
		if !ok {
			return filter{}, reader.BadRequest("accounts", "%.64q is not an account name: up to 13 letters, digits and dots, with commas between names", typed)
		}
		f.accounts.add(account)
	}

	if actions != nil {
		f.contracts, f.wholeContracts, f.actions = set{}, set{}, set{}
	}
	for _, typed := range actions {
		// Block explorers and cleos write contract::action.
		before, after, _ := strings.Cut(strings.Replace(typed, "::", ":", 1), ":")
		contract, contractOK := parseName(before)
		name, nameOK := parseName(after)
		switch {
		case contractOK && strings.TrimSpace(after) == "*":
			f.wholeContracts.add(contract)
		case contractOK && nameOK:
			f.actions.add(contract + ":" + name)
		default:
			return filter{}, reader.BadRequest("actions", "%.64q is neither contract:action nor contract:*", typed)
		}
		f.contracts.add(contract)
	}
	return f, nil
}

var namePattern = regexp.MustCompile(`^[a-z0-9.]{1,13}$`)

func parseName(typed string) (name string, ok bool) {
	name = strings.ToLower(strings.TrimSpace(typed))
	return name, namePattern.MatchString(name)
}
