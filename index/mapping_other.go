//go:build !linux

package index

import "go.etcd.io/bbolt"

// trimMapping leaves the mapped pages to the operating system.
func trimMapping(*bbolt.Tx) {}
