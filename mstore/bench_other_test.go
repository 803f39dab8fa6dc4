//go:build !linux

package mstore_test

import (
	"testing"
	"time"
)

func evict(b *testing.B, _ string) { b.Skip("needs Linux") }

func cpuTime(b *testing.B) time.Duration {
	b.Skip("needs Linux")
	return 0
}
