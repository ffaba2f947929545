// Package datachannel accepts WebRTC data channels, with one offer and one
// answer and no outside server, and carries lines over them.
package datachannel

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/pion/ice/v4"
	"github.com/pion/logging"
	"github.com/pion/webrtc/v4"

	"github.com/pgfeed/pgfeed/internal/params"
)

const (
	// label names the one channel that a peer may open.
	label = "queue"
	// A peer has this long from its offer to its open channel.
	openTimeout = 10 * time.Second
	// Browsers check their link at least every 5 s.
	silenceTimeout = 30 * time.Second
)

// Answerer serves all its peers on one UDP socket.
type Answerer struct {
	api *webrtc.API
	mux ice.UDPMux
}

// NewAnswerer takes over the socket. Advertised, if set, is the IP address at which peers reach it.
func NewAnswerer(socket net.PacketConn, advertised string) (*Answerer, error) {
	// A peer's failures are the peer's to see.
	quiet := &logging.DefaultLoggerFactory{DefaultLogLevel: logging.LogLevelDisabled}
	settings := webrtc.SettingEngine{LoggerFactory: quiet}
	if advertised != "" {
		rule := webrtc.ICEAddressRewriteRule{External: []string{advertised}, AsCandidateType: webrtc.ICECandidateTypeHost}
		if err := settings.SetICEAddressRewriteRules(rule); err != nil || net.ParseIP(advertised) == nil {
			return nil, fmt.Errorf("the advertised address %q is not an IP address", advertised)
		}
	}
	mux := webrtc.NewICEUDPMux(quiet.NewLogger("ice"), socket)
	settings.SetICEUDPMux(mux)
	// A lite agent only answers, so no offer can make it send to an address of the offerer's choice.
	settings.SetLite(true)
	settings.SetICEMulticastDNSMode(ice.MulticastDNSModeDisabled)
	settings.SetIncludeLoopbackCandidate(true)
	settings.SetNetworkTypes([]webrtc.NetworkType{webrtc.NetworkTypeUDP4, webrtc.NetworkTypeUDP6})
	settings.SetICETimeouts(silenceTimeout/2, silenceTimeout/2, 2*time.Second)
	// Only a probe finds that a peer has begun to read again, and their pauses would grow to a minute.
	settings.SetSCTPRTOMax(time.Second)
	settings.DetachDataChannels()
	settings.EnableDataChannelBlockWrite(true)
	return &Answerer{api: webrtc.NewAPI(webrtc.WithSettingEngine(settings)), mux: mux}, nil
}

// Close closes the socket.
func (a *Answerer) Close() { _ = a.mux.Close() }

// Peer has been answered, and has yet to open its channel.
type Peer struct {
	// Answer is the session description to send back.
	Answer     string
	connection *webrtc.PeerConnection
	opened     chan *webrtc.DataChannel
}

// Answer takes an offer. The peer must be closed.
func (a *Answerer) Answer(ctx context.Context, offer string) (*Peer, error) {
	connection, err := a.api.NewPeerConnection(webrtc.Configuration{})
	if err != nil {
		return nil, err
	}
	p := &Peer{connection: connection, opened: make(chan *webrtc.DataChannel, 1)}
	connection.OnDataChannel(func(channel *webrtc.DataChannel) {
		channel.OnOpen(func() {
			select {
			case p.opened <- channel:
			default:
			}
		})
	})
	connection.OnConnectionStateChange(func(state webrtc.PeerConnectionState) {
		if state == webrtc.PeerConnectionStateFailed {
			_ = connection.Close()
		}
	})
	if err := p.negotiate(ctx, offer); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Peer) negotiate(ctx context.Context, offer string) error {
	if !strings.Contains(offer, "m=application") {
		return params.BadRequest("offer", "it has no data channel; create one named %s before the offer", label)
	}
	gathered := webrtc.GatheringCompletePromise(p.connection)
	err := p.connection.SetRemoteDescription(webrtc.SessionDescription{Type: webrtc.SDPTypeOffer, SDP: strings.TrimSpace(offer) + "\r\n"})
	var answer webrtc.SessionDescription
	if err == nil {
		answer, err = p.connection.CreateAnswer(nil)
	}
	if err == nil {
		err = p.connection.SetLocalDescription(answer)
	}
	if err != nil {
		return params.BadRequest("offer", "%.200s", err)
	}
	select {
	case <-gathered:
		p.Answer = p.connection.LocalDescription().SDP
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Accept waits for the peer's channel. With an error that the peer should hear, it returns the channel too.
func (p *Peer) Accept(ctx context.Context, stallTimeout func() time.Duration) (*Channel, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(openTimeout):
		return nil, errors.New("the peer opened no channel")
	case opened := <-p.opened:
		channel, err := newChannel(opened, stallTimeout)
		if err == nil && (opened.Label() != label || !opened.Ordered() || opened.MaxRetransmits() != nil || opened.MaxPacketLifeTime() != nil) {
			err = params.BadRequest("channel", "it must be reliable, ordered and named %s", label)
		}
		return channel, err
	}
}

// Close ends the connection, and waits for its goroutines.
func (p *Peer) Close() { _ = p.connection.GracefulClose() }
