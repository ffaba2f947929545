package destination

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Broker is what all brokers have. Its URL is user:password@host:port,host:port/name, which net/url cannot read.
type Broker struct {
	User, Password string
	Hosts          []string
	// Name is a topic or a subject.
	Name        string
	concurrency int
}

// Limits divide the concurrency among enough sends that a slow one holds up few messages.
func (b Broker) Limits() Limits {
	const sends, largestBatch = 16, 256
	batch := min(max(1, b.concurrency/sends), largestBatch)
	return Limits{Sends: b.concurrency / batch, Batch: batch}
}

var hostPattern = regexp.MustCompile(`^([\pL\d._-]+|\[[[:xdigit:]:.]+\])(?::(\d+))?$`)

// ParseBroker takes what follows the scheme. A password needs no escapes, but may have them.
func ParseBroker(rest, defaultPort string, settings Settings) (parsed Broker, err error) {
	parsed.concurrency = cmp.Or(settings.Concurrency, 1024)
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		parsed.User, parsed.Password, _ = strings.Cut(rest[:at], ":")
		rest = rest[at+1:]
	}
	parsed.User, parsed.Password = cmp.Or(settings.User, unescape(parsed.User)), cmp.Or(settings.Password, unescape(parsed.Password))
	if parsed.User == "" && parsed.Password != "" {
		return Broker{}, errors.New("a password needs a user; give --user")
	}
	if strings.Contains(rest, "?") {
		return Broker{}, errors.New("a broker's URL takes no query string; TLS and credentials have flags, which --help lists")
	}
	hosts, name, _ := strings.Cut(rest, "/")
	parsed.Name = unescape(strings.TrimSuffix(name, "/"))
	for host := range strings.SplitSeq(strings.TrimSuffix(hosts, ","), ",") {
		match := hostPattern.FindStringSubmatch(strings.TrimSpace(host))
		if match == nil {
			return Broker{}, errors.New("the destination's servers must look like host:port,host:port, with the scheme only before the first")
		}
		port := cmp.Or(match[2], defaultPort)
		if err := CheckPort(port); err != nil {
			return Broker{}, err
		}
		parsed.Hosts = append(parsed.Hosts, net.JoinHostPort(strings.Trim(match[1], "[]"), port))
	}
	return parsed, nil
}

// CheckPort refuses one that nobody can listen on.
func CheckPort(port string) error {
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return errors.New("the destination's port must be from 1 to 65535")
	}
	return nil
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
