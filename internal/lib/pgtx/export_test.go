package pgtx

// DefaultTimeout lets a test shorten it.
var DefaultTimeout = &defaultTimeout
