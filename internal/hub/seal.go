package hub

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strings"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// A seal signs a grant and the position at which a stream began under it. It does not
// sign the cursor, so all of a stream's messages have one seal, and subscribers still share
// them. A client can make a cursor up, but not one from before its own start.

var (
	errOtherGrant = &reader.Error{
		Code: reader.CodeGenerationChanged, Field: driver.FieldToken,
		Message: "the cursor was given under another grant, which may have shown other rows; " +
			"if you keep a copy, drop it and start again with from=snapshot",
	}
	errUnsealed = &reader.Error{
		Code: reader.CodeGenerationChanged, Field: driver.FieldToken,
		Message: "the cursor was given under no grant, and this one does not allow history; " +
			"if you keep a copy, drop it and start again with from=snapshot",
	}
)

// sealer makes and checks the seals of one grant.
type sealer struct {
	key           []byte
	allowsHistory bool
}

func newSealer(sourceKey []byte, grant string, allowsHistory bool) *sealer {
	return &sealer{key: sign(sourceKey, []byte(grant)), allowsHistory: allowsHistory}
}

func sign(key, text []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(text)
	return mac.Sum(nil)
}

// seal returns a [reader.Cursor.Seal], which is empty for a nil sealer.
func (s *sealer) seal(start int64) string {
	if s == nil {
		return ""
	}
	const signatureBytes = 12
	position := binary.AppendVarint(nil, start)
	return "." + base64.RawURLEncoding.EncodeToString(append(position, sign(s.key, position)[:signatureBytes]...))
}

func (s *sealer) check(begins driver.Start) error {
	cursor := begins.Cursor
	switch {
	case !begins.Resumes() || cursor.Seal == "" && s.allowsHistory && !begins.IsOfCopy:
		return nil
	case cursor.Seal == "" && s.allowsHistory:
		return errOtherGrant
	case cursor.Seal == "":
		return errUnsealed
	}
	// Whatever is wrong with the text also makes the comparison fail.
	raw, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(cursor.Seal, "."))
	start, _ := binary.Varint(raw)
	if !hmac.Equal([]byte(cursor.Seal), []byte(s.seal(start))) || cursor.Block < start {
		return errOtherGrant
	}
	return nil
}
