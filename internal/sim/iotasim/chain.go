package iotasim

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Checkpoint is the transactions of one checkpoint.
type Checkpoint []Transaction

// Transaction has its addresses as 0x and 64 digits. The writer fills in the last four fields.
type Transaction struct {
	Kind       int16
	Sender     string
	Recipients []string
	// Taken, Changed and Removed are objects. The last are wrapped or deleted, and so are not among the changed.
	Taken, Changed, Removed []string
	Calls                   []Call
	Events                  []Event
	BCS, Effects            []byte
	BalanceChanges          [][]byte

	Checkpoint, Seq int64
	Digest          []byte
	Time            time.Time
}

// Call is a Move function.
type Call struct{ Package, Module, Function string }

// Event is a Move event.
type Event struct {
	Package, Module, Type string
	BCS                   []byte
	// Values has the text of some of its fields.
	Values map[string]string
}

// Address pads hex digits to a whole address.
func Address(digits string) string { return "0x" + strings.Repeat("0", 64-len(digits)) + digits }

func raw(address string) []byte {
	bytes, _ := hex.DecodeString(address[2:]) // The simulator's addresses are well formed.
	return bytes
}

// The parties of random transactions.
var (
	Users = []string{Address("a11ce"), Address("b0b"), Address("ca401"), Address("da7e")}
	Dex   = Address("dee9")
	// Book is an object that every trade changes.
	Book = Address("b00c")
	// Order is an object that is only ever removed.
	Order = Address("4de4")
	// Clock is an object that a stake only takes.
	Clock = Address("6")
)

// Pay is a transfer, without events.
func Pay(from string, to ...string) Transaction {
	t := Transaction{
		Kind: 1, Sender: from, Recipients: to, Calls: []Call{{Address("2"), "pay", "split_and_transfer"}},
		BCS: signed(noCommands, from), Effects: paidEffects(succeeded, from),
		BalanceChanges: [][]byte{balanceChange(from, -gasCost-paid*len(to))},
	}
	for _, recipient := range to {
		if recipient == from {
			t.BalanceChanges[0] = balanceChange(from, -gasCost-paid*(len(to)-1))
		} else {
			t.BalanceChanges = append(t.BalanceChanges, balanceChange(recipient, paid))
		}
	}
	return t
}

// Stake is a call of the system package, with one event.
func Stake(from string) Transaction {
	t := Pay(from, from)
	t.Calls = []Call{{Address("3"), "iota_system", "request_add_stake"}}
	t.Taken = []string{Clock}
	t.Events = []Event{{
		Address("3"), "iota_system", Address("3") + "::validator::StakingRequestEvent",
		binary.LittleEndian.AppendUint64(raw(from), 1e9),
		map[string]string{"staker_address": from, "amount": "1000000000"},
	}}
	return t
}

// Trade is a call of an exchange, with a generic event for each order.
func Trade(from string, orders int) Transaction {
	t := Pay(from, from)
	t.Calls = append(t.Calls, Call{Dex, "book", "place"})
	t.Changed = []string{Book}
	for i := range orders {
		name := []string{"Placed", "PlacedLate", "Filled"}[i%3]
		eventType := fmt.Sprintf("%s::book::%s<%s::iota::IOTA,vector<u%d>>", Dex, name, Address("2"), 8<<(i%2))
		t.Events = append(t.Events, Event{
			Dex, []string{"book", "router"}[i/2%2], eventType,
			append(raw(from), byte(i)),
			map[string]string{"order.owner": from, "order.lots": fmt.Sprint(byte(i))},
		})
	}
	return t
}

// Remove is a call that reaches objects through another, so that they are no inputs. In turn they
// are deleted, wrapped, unwrapped and deleted, and made and wrapped.
func Remove(from string, objects ...string) Transaction {
	t := Pay(from, from)
	t.Calls, t.Removed = []Call{{Dex, "book", "cancel"}}, objects
	existed := slices.Concat([]byte{1}, u64(1), blank(32), []byte{1}, raw(Book))
	var changes [][]byte
	for i, object := range objects {
		input, idOperation := [][]byte{existed, existed, {0}, {0}}[i%4], []byte{2, 0, 2, 1}[i%4]
		changes = append(changes, slices.Concat(raw(object), input, []byte{0, idOperation}))
	}
	t.Effects = paidEffects(succeeded, from, changes...)
	return t
}

// RandomCheckpoint returns up to most transactions, a few of them the system's or failed.
func RandomCheckpoint(random *rand.Rand, most int) Checkpoint {
	checkpoint := make(Checkpoint, random.IntN(most+1))
	for i := range checkpoint {
		from, to := Users[random.IntN(len(Users))], Users[random.IntN(len(Users))]
		t := Pay(from, to)
		switch random.IntN(8) {
		case 0:
			t = Transaction{Kind: 3, Sender: Address("0"), BCS: signed(prologue, Address("0")), Effects: systemEffects}
		case 1, 2:
			t = Stake(from)
		case 3, 4:
			t = Trade(from, 1+random.IntN(5))
		case 5:
			t.Effects, t.BalanceChanges = paidEffects(outOfCoins, from), [][]byte{balanceChange(from, -gasCost)}
		case 6:
			t = Remove(from, Order)
		}
		checkpoint[i] = t
	}
	return checkpoint
}

// The BCS is well formed and short. It names the sender, but not the calls or the objects.
const gasCost, paid = 1_000_000, 5_000_000

var (
	noCommands = []byte{0, 0, 0}
	prologue   = slices.Concat([]byte{2}, u64(0), u64(1), []byte{0}, u64(0), blank(32), []byte{0, 0})

	succeeded  = []byte{0}
	outOfCoins = slices.Concat([]byte{1, 7, 1}, u64(0))

	gasCoin       = raw(Address("c01"))
	systemEffects = slices.Concat([]byte{0}, succeeded, make([]byte, 6*8), blank(32), []byte{0, 0, 0}, u64(2), []byte{0, 0, 0})
)

func u64(n uint64) []byte { return binary.LittleEndian.AppendUint64(nil, n) }

// blank is a digest or a signature of zeros.
func blank(length byte) []byte { return append([]byte{length}, make([]byte, length)...) }

func ownedBy(address string) []byte { return append([]byte{0}, raw(address)...) }

func signed(kind []byte, sender string) []byte {
	gas := slices.Concat([]byte{1}, gasCoin, u64(1), blank(32), raw(sender), u64(1000), u64(2*gasCost))
	return slices.Concat([]byte{1, 0, 0, 0, 0}, kind, raw(sender), gas, []byte{0, 1}, blank(97))
}

// paidEffects changes the coin that pays for gas, and has any further changes after that.
func paidEffects(status []byte, sender string, changes ...[]byte) []byte {
	costs := slices.Concat(u64(gasCost), u64(gasCost), make([]byte, 3*8))
	coin := slices.Concat(gasCoin, []byte{1}, u64(1), blank(32), ownedBy(sender), []byte{1}, blank(32), ownedBy(sender), []byte{0})
	return slices.Concat([]byte{0}, status, u64(0), costs, blank(32), []byte{1, 0, 0, 0, 0, 0, 0}, u64(2),
		binary.AppendUvarint(nil, uint64(1+len(changes))), coin, slices.Concat(changes...), []byte{0, 0})
}

func balanceChange(owner string, amount int) []byte {
	change := ownedBy(owner)
	for _, text := range []string{"0x2::iota::IOTA", strconv.Itoa(amount)} {
		change = append(binary.AppendUvarint(change, uint64(len(text))), text...)
	}
	return change
}
