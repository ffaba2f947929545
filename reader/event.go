package reader

// The message types that do not depend on the source.
const (
	TypeSubscribed = "subscribed"
	TypeProgress   = "progress"
	TypeFork       = "fork"
	TypeEnd        = "end"
)

// Event is one message of a stream. Subscribers share it, so nobody changes it.
type Event struct {
	Type string
	// Cursor resumes right after the event.
	Cursor Cursor
	// JSON is the whole message, on one line.
	JSON []byte
	// Data is the part of JSON that is the value of "data", if it has one.
	Data []byte
	// Value holds the message's other fields: a [Progress] for "subscribed"
	// and "progress", a [Fork], a type of the source's package, or nil for "end".
	Value any
}

// Fork tells a client to drop everything at or above a block.
type Fork struct {
	BlockNum int64
	// Exact says that the block is known to have been undone. If it
	// is false, the block is a precaution, and its events may come again as they were.
	Exact bool
}

// Progress tells a client where its stream stands.
type Progress struct {
	Head int64
	// Final is the block up to which no fork will reach this client.
	Final int64
	// Live says that the client has all there is.
	Live bool
	// Stall, unless it is nil, says what keeps the stream from going on. It
	// will go on by itself once that has passed.
	Stall *Error
	// EndAt is the last position of a stream that has one. Only "subscribed" has it.
	EndAt *int64
}
