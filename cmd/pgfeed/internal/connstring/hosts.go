package connstring

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// hostNames lets each hostaddr stand in for a host that has no name. pgx would set up no TLS for a socket.
func (e extras) hostNames(conn *pgconn.Config) string {
	hosts, addresses := attemptsByHost(conn), strings.Split(e["hostaddr"], ",")
	if len(hosts) == 1 && isSocket(conn.Host) {
		return e["hostaddr"]
	}
	names := make([]string, len(hosts))
	for i, host := range hosts {
		if names[i] = host[0].Host; isSocket(names[i]) && i < len(addresses) && addresses[i] != "" {
			names[i] = addresses[i]
		}
	}
	return strings.Join(names, ",")
}

// applyHostAddresses honours hostaddr. By now pgx has used the hosts' names for TLS and the password file.
func (e extras) applyHostAddresses(conn *pgconn.Config) error {
	if e["hostaddr"] == "" {
		return nil
	}
	hosts, addresses := attemptsByHost(conn), strings.Split(e["hostaddr"], ",")
	if len(hosts) != len(addresses) {
		return fmt.Errorf("hostaddr has %d addresses for %d hosts", len(addresses), len(hosts))
	}
	for i, address := range addresses {
		if address == "" {
			continue
		}
		for _, attempt := range hosts[i] {
			attempt.Host = address
		}
	}
	setAttempts(conn, hosts)
	return nil
}

// balanceHosts honours load_balance_hosts.
func (e extras) balanceHosts(config *pgxpool.Config) {
	if e["load_balance_hosts"] != "random" {
		return
	}
	config.ConnConfig.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		addresses, err := net.DefaultResolver.LookupHost(ctx, host)
		return shuffled(addresses), err
	}
	config.BeforeConnect = func(_ context.Context, next *pgx.ConnConfig) error {
		setAttempts(&next.Config, shuffled(attemptsByHost(&next.Config)))
		return nil
	}
}

func isSocket(host string) bool {
	network, _ := pgconn.NetworkAddress(host, 0)
	return network == "unix"
}

// attempts lists the ways to connect that pgx tries, in order.
func attempts(conn *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: conn.Host, Port: conn.Port, TLSConfig: conn.TLSConfig}}, conn.Fallbacks...)
}

// attemptsByHost groups pgx's attempts, of which sslmode allow and prefer make two for a host on TCP: one with TLS and one without.
func attemptsByHost(conn *pgconn.Config) (hosts [][]*pgconn.FallbackConfig) {
	for rest := attempts(conn); len(rest) > 0; {
		count := 1
		if len(rest) > 1 && rest[0].Host == rest[1].Host && (rest[0].TLSConfig == nil) != (rest[1].TLSConfig == nil) {
			count = 2
		}
		hosts, rest = append(hosts, rest[:count]), rest[count:]
	}
	return hosts
}

func setAttempts(conn *pgconn.Config, hosts [][]*pgconn.FallbackConfig) {
	all := slices.Concat(hosts...)
	conn.Host, conn.Port, conn.TLSConfig, conn.Fallbacks = all[0].Host, all[0].Port, all[0].TLSConfig, all[1:]
}

func shuffled[T any](list []T) []T {
	list = slices.Clone(list)
	rand.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}
