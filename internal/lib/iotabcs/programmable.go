package iotabcs

// Programmable is a user's transaction.
type Programmable struct {
	Inputs   []Input
	Commands []Command
}

// InputKind says how a transaction is given a value.
type InputKind int

// The kinds of input. BCS numbers the first three so.
const (
	OwnedInput InputKind = iota
	SharedInput
	ReceivingInput
	PureInput
)

// Input has Bytes if it is pure, and otherwise an Object. A shared one has its initial version and no digest.
type Input struct {
	Kind      InputKind
	Bytes     []byte
	Object    *Object
	IsMutable bool
}

// CommandKind says what a command does.
type CommandKind int

// The commands, as BCS numbers them.
const (
	MoveCall CommandKind = iota
	TransferObjects
	SplitCoins
	MergeCoins
	Publish
	MakeMoveVec
	Upgrade
	commandKinds
)

// Command has the fields that its kind needs.
type Command struct {
	Kind             CommandKind
	Package          Address
	Module, Function string
	Types            []string
	// Subject is the recipient, the coin to split or to merge into, or the ticket of an upgrade.
	Subject      Argument
	Arguments    []Argument
	Modules      [][]byte
	Dependencies []Address
}

// ArgumentKind says where a command finds a value.
type ArgumentKind uint8

// The kinds of argument, as BCS numbers them.
const (
	GasCoin ArgumentKind = iota
	FromInput
	FromResult
	FromPartOfResult
	argumentKinds
)

// Argument has the Index of an input or of an earlier command.
type Argument struct {
	Kind        ArgumentKind
	Index, Part uint16
}

func (d *decoder) input() Input {
	if isObject := d.Bool(); !isObject {
		return Input{Kind: PureInput, Bytes: d.Bytes()}
	}
	kind := InputKind(d.Index(int(PureInput)))
	if kind == SharedInput {
		return Input{Kind: kind, Object: &Object{ID: d.address(), Version: d.U64()}, IsMutable: d.Bool()}
	}
	return Input{Kind: kind, Object: d.version(d.address())}
}

func (d *decoder) command() Command {
	m := Command{Kind: CommandKind(d.Index(int(commandKinds)))}
	switch m.Kind {
	case MoveCall:
		m.Package, m.Module, m.Function = d.address(), d.text(), d.text()
		m.Types, m.Arguments = list(d, d.typeName), list(d, d.argument)
	case TransferObjects:
		m.Arguments, m.Subject = list(d, d.argument), d.argument()
	case SplitCoins, MergeCoins:
		m.Subject, m.Arguments = d.argument(), list(d, d.argument)
	case MakeMoveVec:
		if d.Bool() {
			m.Types = []string{d.typeName()}
		}
		m.Arguments = list(d, d.argument)
	default:
		m.Modules, m.Dependencies = list(d, d.Bytes), list(d, d.address)
		if m.Kind == Upgrade {
			m.Package, m.Subject = d.address(), d.argument()
		}
	}
	return m
}

func (d *decoder) argument() Argument {
	a := Argument{Kind: ArgumentKind(d.Index(int(argumentKinds)))}
	if a.Kind != GasCoin {
		a.Index = d.U16()
	}
	if a.Kind == FromPartOfResult {
		a.Part = d.U16()
	}
	return a
}
