package main

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"
)

// These flag types refuse zero, which the packages would read as "the default".

type count int

func (c *count) UnmarshalText(text []byte) error {
	number, err := strconv.Atoi(string(text))
	if err != nil || number < 1 || number > math.MaxInt32 {
		return fmt.Errorf("%q is not a whole number from 1 to %d", text, math.MaxInt32)
	}
	*c = count(number)
	return nil
}

type size int

func (s *size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes < 1 || bytes > math.MaxInt {
		return fmt.Errorf("%q is not a size such as 64MiB", text)
	}
	*s = size(bytes)
	return nil
}

type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := str2duration.ParseDuration(string(text))
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a duration such as 250ms, 30s, 24h or 7d", text)
	}
	*d = duration(parsed)
	return nil
}
