package segment

// Arena spares most values an allocation of their own. It grows with its use, since a cached segment keeps it.
type Arena struct {
	free []byte
	size int
}

func (a *Arena) room(length int) []byte {
	if length > len(a.free) {
		a.size = min(max(2*a.size, 256), 64<<10)
		a.free = make([]byte, max(a.size, length))
	}
	room := a.free[:0:length]
	a.free = a.free[length:]
	return room
}

// Copy keeps a nil.
func (a *Arena) Copy(value []byte) []byte {
	if value == nil {
		return nil
	}
	return append(a.room(len(value)), value...)
}

// CopyKey is [Arena.Copy] through [AppendKey].
func (a *Arena) CopyKey(key []byte) []byte {
	if key == nil {
		return nil
	}
	return AppendKey(a.room(len(key)), key)
}
