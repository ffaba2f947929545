package iotabcs

// systemTailBytes follow the kind of every system transaction: the zero address as sender,
// one made-up coin, its owner, the price and budget, no expiration, and one blank signature.
const systemTailBytes = 32 + (1 + 73) + 32 + 16 + 1 + (2 + 97)

// SystemKind is a kind of system transaction whose contents are not read.
type SystemKind byte

// The kinds of transaction, as BCS numbers them.
const (
	programmable                        = 0
	Genesis                  SystemKind = 1
	prologue                 SystemKind = 2
	AuthenticatorStateUpdate SystemKind = 3
	EndOfEpoch               SystemKind = 4
	randomness               SystemKind = 5
)

// Prologue begins each commit of the consensus.
type Prologue struct {
	Epoch, Round, Millis uint64
	Digest               Digest
}

// Randomness sets the chain's random bytes.
type Randomness struct {
	Epoch, Round   uint64
	Bytes          []byte
	InitialVersion uint64
}

// system finds the end of the kind by the length of what follows it, since the kinds change with the protocol.
func (d *decoder) system(kind SystemKind) any {
	body := newDecoder(d.Fixed(max(0, d.Len()-systemTailBytes)))

	var read any = kind
	if kind == prologue {
		read = body.prologue()
	}
	if kind == randomness {
		read = &Randomness{body.U64(), body.U64(), body.Bytes(), body.U64()}
	}
	if body.Failed() {
		return nil
	}
	return read
}

func (d *decoder) prologue() *Prologue {
	p := &Prologue{Epoch: d.U64(), Round: d.U64()}
	if d.Bool() {
		d.U64() // The commit's place in its round.
	}
	p.Millis, p.Digest = d.U64(), d.digest()
	return p
}
