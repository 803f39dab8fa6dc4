package journal

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzSalvageAMutatedFile(f *testing.F) {
	disk, layout, records := sample(f)
	f.Add(uint8(0), uint16(0), noise[:44], uint16(0))
	f.Add(uint8(1), uint16(56), []byte{0xff, 0xff, 0xff, 0xff}, uint16(0))
	f.Add(uint8(2), uint16(44), noise[:90], uint16(30))
	f.Add(uint8(3), uint16(0), []byte{}, uint16(0xffff))
	f.Fuzz(func(t *testing.T, choices uint8, offset uint16, mask []byte, cut uint16) {
		opts := options(edited(t, disk, uint32(1+choices&1), maskAndCut(offset, mask, cut)), nil)
		if opts.Salvage = true; choices&2 != 0 {
			opts.Layout = layout
		}
		j, err := Open(dir, opts)
		require.NoError(t, err)
		kept, _ := scan(t, j)
		for _, r := range kept {
			require.True(t, slices.ContainsFunc(records, func(sent Record) bool { return same(sent, r) }))
		}
		resumed, err := j.Resume()
		require.NoError(t, err)
		require.NoError(t, j.Close())

		opts.Salvage, opts.Layout = false, &resumed
		j, err = Open(dir, opts)
		require.NoError(t, err)
		defer j.Close()
		found, _ := scan(t, j)
		require.GreaterOrEqual(t, len(found), len(kept))
	})
}
