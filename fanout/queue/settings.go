package queue

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/xhit/go-str2duration/v2"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
)

// settings are what a queue's request has beside its subscription.
type settings struct {
	exclusive             bool
	idleTTL, ackTimeout   time.Duration
	maxAttempts, maxDepth int64
	backoff               backoffRange
	groupBy               string
}

const settingsColumns = `exclusive, idle_ttl, ack_timeout, max_attempts, max_depth, backoff_first, backoff_longest, group_by`

// fields returns pointers for settingsColumns, to scan into or to take arguments from.
func (s *settings) fields() []any {
	return []any{&s.exclusive, &s.idleTTL, &s.ackTimeout, &s.maxAttempts, &s.maxDepth, &s.backoff.first, &s.backoff.longest, &s.groupBy}
}

func (s *Store) defaultSettings(isAnonymous bool) settings {
	set := settings{ackTimeout: 30 * time.Second, maxDepth: s.options.MaxDepth}
	if isAnonymous {
		set.idleTTL = time.Hour
	}
	return set
}

// backoffRange is zero for no back-off.
type backoffRange struct{ first, longest time.Duration }

func (b backoffRange) String() string {
	if b.first == 0 {
		return ""
	}
	return str2duration.String(b.first) + ".." + str2duration.String(b.longest)
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$`)

func checkName(name string) error {
	if !namePattern.MatchString(name) {
		return params.BadRequest("queue", "%.64q is not a name: up to 128 letters, digits, dots, colons, dashes and underscores", name)
	}
	return nil
}

// take replaces the settings that a request names, and returns the rest of it. A name without values takes its default.
func (s *settings) take(request params.Values, defaults settings) (rest params.Values, err error) {
	rest = params.Values{}
	maps.Copy(rest, request)
	for _, setting := range []struct {
		name  string
		reset func()
		read  func(name string) error
	}{
		{"exclusive", func() { s.exclusive = false }, func(name string) (err error) { s.exclusive, err = request.Bool(name); return err }},
		{"idle_ttl", func() { s.idleTTL = defaults.idleTTL }, func(name string) error { return readDuration(request, name, 0, &s.idleTTL) }},
		{"ack_timeout", func() { s.ackTimeout = defaults.ackTimeout }, func(name string) error { return readDuration(request, name, time.Millisecond, &s.ackTimeout) }},
		{"max_attempts", func() { s.maxAttempts = 0 }, func(name string) error { return readNumber(request, name, 0, math.MaxInt32, &s.maxAttempts) }},
		{"max_depth", func() { s.maxDepth = defaults.maxDepth }, func(name string) error { return readNumber(request, name, 1, defaults.maxDepth, &s.maxDepth) }},
		{"backoff", func() { s.backoff = backoffRange{} }, func(name string) error { return readBackoff(request, name, &s.backoff) }},
		{"group_by", func() { s.groupBy = "" }, func(name string) error { return readGroupBy(request, name, &s.groupBy) }},
	} {
		values, given := request[setting.name]
		delete(rest, setting.name)
		if given {
			setting.reset()
		}
		if values != nil {
			if err := setting.read(setting.name); err != nil {
				return nil, err
			}
		}
	}
	if s.exclusive && s.groupBy != "" {
		return nil, params.BadRequest("group_by", "an exclusive queue keeps all its items in order already; give one of the two")
	}
	return rest, nil
}

// longestDelay bounds a back-off and a nack's delay.
const longestDelay = 30 * 24 * time.Hour

func readBackoff(request params.Values, name string, value *backoffRange) error {
	text, err := request.Text(name)
	if err != nil || slices.Contains([]string{"", "0", "0s", "none"}, strings.ToLower(text)) {
		return err
	}
	first, longest, isRange := strings.Cut(strings.ReplaceAll(text, " ", ""), "..")
	if !isRange {
		longest = first
	}
	var badFirst, badLongest error
	value.first, badFirst = str2duration.ParseDuration(first)
	// A third dot would otherwise turn 5m into .5m.
	value.longest, badLongest = str2duration.ParseDuration(strings.TrimPrefix(longest, "."))
	if badFirst != nil || badLongest != nil || value.first < time.Millisecond || value.longest < value.first || value.longest > longestDelay {
		return params.BadRequest(name, "%.64q is not the first and the longest wait, from 1ms to 30d, such as 1s..5m", text)
	}
	return nil
}

func readGroupBy(request params.Values, name string, value *string) (err error) {
	const longest = 256
	*value, err = request.Text(name)
	if err == nil && (len(*value) > longest || !utf8.ValidString(*value) || strings.ContainsFunc(*value, unicode.IsControl)) {
		return params.BadRequest(name, "it must be key, or a name of up to %d bytes as in where", longest)
	}
	*value = driver.ParseGroupBy(*value).String()
	return err
}

func readDuration(request params.Values, name string, least time.Duration, value *time.Duration) error {
	text, err := request.Text(name)
	if err != nil || text == "" {
		return err
	}
	if *value, err = str2duration.ParseDuration(text); err != nil || *value < least {
		return params.BadRequest(name, "%.64q is not a duration of at least %s with its unit, such as 30s, 5m or 1h", text, least)
	}
	return nil
}

func readNumber(request params.Values, name string, least, most int64, value *int64) error {
	number, given, err := request.Number(name)
	if err != nil || !given {
		return err
	}
	*value = number
	if number < least || number > most {
		return params.BadRequest(name, "it must be from %d to %d", least, most)
	}
	return nil
}
