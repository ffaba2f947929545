package iotabcs

import (
	"regexp"
	"strings"
)

// BalanceChange is what one owner gained or lost of one coin.
type BalanceChange struct {
	Owner *Owner
	// CoinType has its addresses in full, and no spaces.
	CoinType string
	// Amount is a decimal of up to 128 bits, with a sign if it is a loss.
	Amount string
}

var (
	amount      = regexp.MustCompile(`^-?\d{1,39}$`)
	typeAddress = regexp.MustCompile(`\b0x[0-9a-f]{1,64}::`)
)

// ParseBalanceChange reads an element of the column balance_changes, where the type and the amount are text.
func ParseBalanceChange(stored []byte) *BalanceChange {
	d := newDecoder(stored)
	change := &BalanceChange{d.owner(), inFull(d.text()), d.text()}
	if len(change.CoinType) > maxTextBytes || !amount.MatchString(change.Amount) {
		return nil
	}
	return whole(d, change)
}

// inFull is needed because the indexer shortens the addresses of the system's packages.
func inFull(coinType string) string {
	return typeAddress.ReplaceAllStringFunc(strings.ReplaceAll(coinType, " ", ""), func(short string) string {
		return "0x" + strings.Repeat("0", len("0x::")+64-len(short)) + short[len("0x"):]
	})
}
