package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/reader"
)

// catchUpBar shows, on a terminal, how far a stream is from the head.
type catchUpBar struct {
	enabled bool
	// sharesScreen says that the events are printed on a terminal too.
	sharesScreen bool

	catchingUp  bool
	first, head int64
	bar         *progressbar.ProgressBar
}

func newCatchUpBar() *catchUpBar {
	return &catchUpBar{enabled: term.IsTerminal(int(os.Stderr.Fd())), sharesScreen: term.IsTerminal(int(os.Stdout.Fd()))}
}

func (b *catchUpBar) update(event client.Event) {
	position := max(event.BlockNum, event.Checkpoint, event.LocalSeq)
	switch event.Type {
	case reader.TypeSubscribed:
		b.catchingUp, b.head = b.enabled, event.Head
		return
	case reader.TypeProgress:
		b.catchingUp, b.head, position = b.enabled && !event.Live, event.Head, event.Final
	}
	if !b.catchingUp || position >= b.head {
		b.remove()
		return
	}

	if b.bar == nil {
		b.first = position
		b.bar = progressbar.NewOptions64(b.head-b.first,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription("catching up"),
			progressbar.OptionSetPredictTime(true), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionSetWidth(30))
	}
	if length := b.head - b.first; length > b.bar.GetMax64() {
		b.bar.ChangeMax64(length)
	}
	_ = b.bar.Set64(max(0, position-b.first)) // A bar that cannot be drawn is no reason to stop.
}

// makeRoom keeps the bar out of the line that is about to be printed.
func (b *catchUpBar) makeRoom() {
	if b.bar != nil && b.sharesScreen {
		_ = b.bar.Clear()
	}
}

func (b *catchUpBar) remove() {
	if b.bar != nil {
		_ = b.bar.Clear()
		b.bar = nil
	}
}
