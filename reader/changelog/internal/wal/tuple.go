package wal

import "encoding/binary"

// value is one column of a tuple. pglogrepl would allocate for each.
type value struct {
	// text is nil for NULL.
	text []byte
	// isUnchanged says that an update has left a value in TOAST as it was, so that only the old tuple has it.
	isUnchanged bool
}

// readTuple appends a tuple's values, which share its bytes, and returns what follows it.
func readTuple(values []value, tuple []byte) (_ []value, rest []byte, err error) {
	if len(tuple) < 2 {
		return nil, nil, errMalformed
	}
	count, rest := binary.BigEndian.Uint16(tuple), tuple[2:]
	for range count {
		switch {
		case len(rest) > 0 && (rest[0] == 'n' || rest[0] == 'u'):
			values, rest = append(values, value{isUnchanged: rest[0] == 'u'}), rest[1:]
		case len(rest) >= 5 && rest[0] == 't' && int(binary.BigEndian.Uint32(rest[1:])) <= len(rest)-5:
			end := 5 + int(binary.BigEndian.Uint32(rest[1:]))
			values, rest = append(values, value{text: rest[5:end]}), rest[end:]
		default:
			return nil, nil, errMalformed
		}
	}
	return values, rest, nil
}

// readChange appends the values of a change's two tuples. Either is left empty if the change lacks it, and the old one also if it has only the key.
func readChange(tuples []byte, before, after []value) (_, _ []value, err error) {
	for len(tuples) > 0 && err == nil {
		switch tuples[0] {
		case 'O':
			before, tuples, err = readTuple(before, tuples[1:])
		case 'K':
			_, tuples, err = readTuple(before, tuples[1:])
		case 'N':
			after, tuples, err = readTuple(after, tuples[1:])
		default:
			err = errMalformed
		}
	}
	for i := range min(len(before), len(after)) {
		if after[i].isUnchanged {
			after[i] = before[i]
		}
	}
	return before, after, err
}
