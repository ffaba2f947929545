package iotaindexer

import (
	"github.com/mr-tron/base58"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
)

func (*source) Syntax() driver.Syntax {
	return driver.Syntax{Fields: fields, Starts: starts, CursorSource: cursorSource}
}

var starts = []driver.StartName{driver.PositionStart("start_checkpoint", driver.AtPosition), {Name: "start_after", Parse: parseDigest}}

func parseDigest(values params.Values) (driver.Start, error) {
	const digestBytes, mostDigits = 32, 44
	text, err := values.Text("start_after")
	if err != nil {
		return driver.Start{}, err
	}
	// Decoding takes quadratic time, so a long text is cut to one that is merely too long.
	digest, err := base58.Decode(text[:min(len(text), 2*mostDigits)])
	if err != nil || len(digest) != digestBytes {
		return driver.Start{}, params.BadRequest("start_after", "%.64q is not a transaction digest: 32 bytes in Base58", text)
	}
	return driver.Start{Kind: driver.AfterDigest, Digest: digest}, nil
}
