package gc_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/gc"
)

func TestTheZeroLedgerIsEmpty(t *testing.T) {
	var ledger gc.Ledger
	assert.Zero(t, ledger.File(1))
	assert.Zero(t, ledger.Total())
}

func TestLedgerFollowsFilesThatFillAndEmpty(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var ledger gc.Ledger
	var counts [4]int64
	var total int64
	usage := func(messages int64) gc.Usage { return gc.Usage{Messages: messages, Bytes: 10 * messages} }
	for range 2000 {
		file := random.Uint32N(uint32(len(counts)))
		change := random.Int64N(4) - counts[file]
		counts[file] += change
		total += change
		require.Equal(t, counts[file] == 0, ledger.Add(file, usage(change)), "emptied")
		require.Equal(t, usage(total), ledger.Total())
		for number, count := range counts {
			require.Equal(t, usage(count), ledger.File(uint32(number)))
		}
	}
}

func TestReportsAddUp(t *testing.T) {
	a := gc.Report{FilesRemoved: 1, FilesCompacted: 2, BytesFreed: 3, BytesCopied: 4}
	b := gc.Report{FilesRemoved: 10, FilesCompacted: 20, BytesFreed: 30, BytesCopied: 40}
	assert.Equal(t, gc.Report{FilesRemoved: 11, FilesCompacted: 22, BytesFreed: 33, BytesCopied: 44}, a.Plus(b))
}
