package changelog

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"strings"

	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// A filtered snapshot moves its cursor over rows that its client must not see. Their keys
// are encrypted with a secret of the log's, so that every instance can read them and no client.
const sealed = "\x02"

func isSealed(key string) bool { return strings.HasPrefix(key, sealed) }

// cursorSecret is log_state.cursor_secret.
type cursorSecret []byte

func (s cursorSecret) cipher() cipher.AEAD {
	// With a key of this length, neither can fail.
	block, _ := aes.NewCipher(s)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (s cursorSecret) seal(table, key string) string {
	// The padding hides the key's length. Both JSON and deflate ignore it.
	const step = 64
	key = packKey(key)
	key += strings.Repeat(" ", step-len(key)%step)
	return sealed + string(s.cipher().Seal(nil, nil, []byte(key), []byte(table)))
}

// open returns a key that is not sealed as it is.
func (s cursorSecret) open(table, key string) ([]byte, error) {
	if !isSealed(key) {
		return []byte(key), nil
	}
	packed, err := s.cipher().Open(nil, nil, []byte(key[len(sealed):]), []byte(table))
	opened := []byte(unpackKey(string(packed)))
	if err != nil || !json.Valid(opened) {
		return nil, pgread.ErrDamagedCursor
	}
	return opened, nil
}
