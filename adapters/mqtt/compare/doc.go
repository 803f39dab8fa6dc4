// Package compare measures the mochi broker with kete and with its own bolt,
// Pebble and Badger hooks, all syncing. It is a module of its own so that the
// hook does not depend on them, and has a build tag so that tests need not compile them.
//
//	go test -tags compare -bench . -benchtime 10000x
//
// The data goes under TMPDIR, which should be on the disk to be measured.
package compare
