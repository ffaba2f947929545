package iotaindexer

import (
	"strings"

	"github.com/mr-tron/base58"

	"github.com/pgfeed/pgfeed/reader"
)

// request is a checked subscription. With none of its starts, it starts now.
type request struct {
	filter filter

	cursor          *position
	startCheckpoint *int64
	startAfter      []byte
	fromOldest      bool
}

const addressForm = "an address: 0x and up to 64 hex digits"

var listForms = []struct {
	list       list
	name, form string
	parse      func(string) (string, bool)
}{
	{senders, "senders", addressForm, parseAddress},
	{recipients, "recipients", addressForm, parseAddress},
	{functions, "functions", "package[::module[::function]], as in 0x2::coin::split", parseFunction},
	{kinds, "kinds", "one of " + strings.Join(kindNames, ", "), parseKind},
	{modules, "modules", "package[::module], as in 0x2::coin", parseModule},
	{eventTypes, "event_types", "package[::module[::Name[<types>]]], as in 0x3::validator::StakingRequestEvent", parseEventType},
}

func parseRequest(raw reader.Request) (r request, err error) {
	names := []string{"types"}
	for _, form := range listForms {
		names = append(names, form.name)
	}
	if err := raw.Check(append(names, "start_checkpoint", "start_after")...); err != nil {
		return request{}, err
	}
	lists, err := raw.Lists(names...)
	if err != nil {
		return request{}, err
	}
	if r.filter, err = parseFilter(lists); err != nil {
		return request{}, err
	}
	return r, r.parseStart(raw)
}

func parseFilter(lists map[string][]string) (filter, error) {
	types := lists["types"]
	f := filter{lists: map[list]set{}, noTransactions: types != nil, noEvents: types != nil}
	for _, typed := range types {
		switch strings.TrimSuffix(strings.ToLower(typed), "s") {
		case typeTransaction:
			f.noTransactions = false
		case typeEvent:
			f.noEvents = false
		default:
			return filter{}, reader.BadRequest("types", "%.64q is neither transaction nor event", typed)
		}
	}
	for _, form := range listForms {
		for _, typed := range lists[form.name] {
			value, ok := form.parse(typed)
			if !ok {
				return filter{}, reader.BadRequest(form.name, "%.160q is not %s", typed, form.form)
			}
			if !f.has(form.list) {
				f.lists[form.list] = set{}
			}
			f.lists[form.list][form.list.key(value)] = struct{}{}
		}
	}
	return f, nil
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

	start, err := raw.Start("start_checkpoint", "start_after")
	switch start {
	case "from":
		from, err := raw.From("now", "oldest")
		r.fromOldest = from == "oldest"
		return err
	case "start_checkpoint":
		checkpoint, _, err := raw.Number(start)
		r.startCheckpoint = &checkpoint
		return err
	case "start_after":
		r.startAfter, err = parseDigest(raw)
	}
	return err
}

func parseDigest(raw reader.Request) ([]byte, error) {
	const digestBytes, mostDigits = 32, 44
	text, err := raw.Text("start_after")
	if err != nil {
		return nil, err
	}
	// Decoding takes quadratic time, so a long text is cut to one that is merely too long.
	digest, err := base58.Decode(text[:min(len(text), 2*mostDigits)])
	if err != nil || len(digest) != digestBytes {
		return nil, reader.BadRequest("start_after", "%.64q is not a transaction digest: 32 bytes in Base58", text)
	}
	return digest, nil
}
