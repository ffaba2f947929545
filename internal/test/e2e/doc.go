// Package e2e has, in a folder for each subject, the tests of the built binary as its users
// meet it: over a real Postgres, through real clients, against models that share no code with it.
// A rule that needs no second process is tested in its own package.
package e2e
