package iotabcs

import (
	"fmt"
	"strconv"
	"strings"
)

// failure reads why a transaction failed. The command and an abort have the
// form that IOTA's own server gives them, since clients take the code from it.
func (d *decoder) failure() string {
	text := d.reason(failures)
	if !d.Bool() {
		return text
	}
	command, suffix := d.U64()+1, "th"
	// IOTA's own server also writes "11st".
	if last := command % 10; last >= 1 && last <= 3 {
		suffix = []string{"st", "nd", "rd"}[last-1]
	}
	return fmt.Sprintf("Error in %d%s command, %s", command, suffix, text)
}

// reason is a variant of an enum of errors.
type reason struct {
	name   string
	fields []field
}

type field struct {
	name string
	read func(*decoder) string
}

func (d *decoder) reason(among []reason) string {
	chosen := among[d.Index(len(among))]
	if chosen.name == moveAbort {
		return fmt.Sprintf("from %s, abort code: %d", d.location(), d.U64())
	}
	if chosen.fields == nil {
		return chosen.name
	}
	var fields []string
	for _, f := range chosen.fields {
		fields = append(fields, f.name+": "+f.read(d))
	}
	return chosen.name + " { " + strings.Join(fields, ", ") + " }"
}

func (d *decoder) location() string {
	place := d.address().String() + "::" + d.text()
	d.U16() // The function's index.
	instruction := d.U16()
	if d.Bool() {
		place += "::" + d.text()
	}
	return fmt.Sprintf("'%s' (instruction %d)", place, instruction)
}

func showLocation(d *decoder) string {
	if !d.Bool() {
		return "unknown"
	}
	return d.location()
}

func showU8(d *decoder) string { return strconv.Itoa(int(d.U8())) }

func showU16(d *decoder) string { return strconv.Itoa(int(d.U16())) }

func showU64(d *decoder) string { return strconv.FormatUint(d.U64(), 10) }

func showBytes(d *decoder) string { return fmt.Sprintf("0x%x", d.Bytes()) }

func showAddress(d *decoder) string { return d.address().String() }

func showAddresses(d *decoder) string {
	var addresses []string
	d.Each(func() { addresses = append(addresses, showAddress(d)) })
	return "[" + strings.Join(addresses, ", ") + "]"
}

func showReason(among []reason) func(*decoder) string {
	return func(d *decoder) string { return d.reason(among) }
}
