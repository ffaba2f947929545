package iotabcs

// Transaction is a signed transaction.
type Transaction struct {
	// Kind is a [*Programmable], a [*Prologue], a [*Randomness], a [SystemKind], or nil if only the rest can be read.
	Kind          any
	Payment       []*Object
	Sponsor       Address
	Price, Budget uint64
	// Expiration is the last epoch in which it may run, if there is one.
	Expiration *uint64
	Signatures [][]byte
}

// ParseTransaction reads the column raw_transaction.
func ParseTransaction(stored []byte) *Transaction {
	d, t := newDecoder(stored), &Transaction{}
	if d.Count() != 1 {
		return nil
	}
	d.Fixed(3) // The intent.
	d.Index(1) // The version.
	kind := d.U8()
	isSystem := kind != programmable
	if isSystem {
		t.Kind = d.system(SystemKind(kind))
	} else {
		t.Kind = &Programmable{list(d, d.input), list(d, d.command)}
	}
	if sender := d.address(); isSystem && sender != (Address{}) {
		return nil
	}
	d.Each(func() {
		if coin := d.version(d.address()); !isSystem {
			t.Payment = append(t.Payment, coin)
		}
	})
	t.Sponsor, t.Price, t.Budget = d.address(), d.U64(), d.U64()
	if d.Bool() {
		t.Expiration = new(d.U64())
	}
	t.Signatures = list(d, d.Bytes)
	return whole(d, t)
}
