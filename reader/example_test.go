package reader_test

import (
	"errors"
	"fmt"

	"github.com/pgfeed/pgfeed/reader"
)

func ExampleClassify() {
	pruned := &reader.Error{Code: reader.CodeHistoryUnavailable, Message: "block 7 is pruned"}
	fmt.Println(reader.Classify(pruned) == reader.LostPosition)
	fmt.Println(reader.Classify(errors.New("connection reset")) == reader.Transient)
	// Output:
	// true
	// true
}
