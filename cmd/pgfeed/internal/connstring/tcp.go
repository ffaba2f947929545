package connstring

import (
	"net"
	"strings"
	"syscall"
	"time"
)

// dialer honours the settings of TCP. Where one is missing, Go's default applies.
func (e extras) dialer(timeout time.Duration) *net.Dialer {
	positive := func(name string) int { return max(0, e.number(name)) }
	dialer := &net.Dialer{Timeout: timeout, KeepAlive: -1}
	if e["keepalives"] == "" || e.number("keepalives") != 0 {
		dialer.KeepAliveConfig = net.KeepAliveConfig{
			Enable:   true,
			Idle:     time.Duration(positive("keepalives_idle")) * time.Second,
			Interval: time.Duration(positive("keepalives_interval")) * time.Second,
			Count:    positive("keepalives_count"),
		}
	}
	if milliseconds := positive("tcp_user_timeout"); milliseconds > 0 {
		dialer.Control = func(network, _ string, socket syscall.RawConn) error {
			if !strings.HasPrefix(network, "tcp") {
				return nil
			}
			return setUserTimeout(socket, milliseconds)
		}
	}
	return dialer
}
