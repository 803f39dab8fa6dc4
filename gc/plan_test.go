package gc_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/gc"
)

const kib = 1 << 10

// file is 100 KiB long, and holds a message for each live KiB.
func file(number uint32, liveKiB int64) gc.File {
	return gc.File{Number: number, Bytes: 100 * kib, Live: gc.Usage{Messages: liveKiB, Bytes: liveKiB * kib}}
}

func active(f gc.File) gc.File { f.Active = true; return f }

func stuck(f gc.File) gc.File { f.Stuck = true; return f }

func TestDecide(t *testing.T) {
	type files = []gc.File
	type numbers = []uint32
	for name, test := range map[string]struct {
		files  files
		policy gc.Policy
		want   gc.Plan
	}{
		"no files need no work": {},
		"dead files go whatever the allowance": {
			files{file(1, 0), file(2, 50), file(3, 0)}, gc.Policy{Slack: 1 << 30}, gc.Plan{Remove: numbers{1, 3}},
		},
		"a dead active file stays":   {files{active(file(1, 0))}, gc.Policy{}, gc.Plan{}},
		"a sparse active file stays": {files{active(file(1, 1))}, gc.Policy{}, gc.Plan{}},
		"EndActive removes a dead active file": {
			files{active(file(1, 0))}, gc.Policy{EndActive: true}, gc.Plan{EndActive: true, Remove: numbers{1}},
		},
		"EndActive compacts a sparse active file": {
			files{active(file(1, 1))}, gc.Policy{EndActive: true}, gc.Plan{EndActive: true, Compact: numbers{1}},
		},
		"EndActive leaves the active file if others free enough": {
			files{file(1, 10), active(file(2, 20))}, gc.Policy{EndActive: true, Slack: 80 * kib}, gc.Plan{Compact: numbers{1}},
		},
		"exactly the allowance needs no work": {
			files{file(1, 10), file(2, 70)}, gc.Policy{DeadPerLive: 1, Slack: 40 * kib}, gc.Plan{},
		},
		"a byte over the allowance does": {
			files{file(1, 10), file(2, 70)}, gc.Policy{DeadPerLive: 1, Slack: 40*kib - 1}, gc.Plan{Compact: numbers{1}},
		},
		"the sparsest go first, and the older of equals": {
			files{file(1, 30), file(2, 10), file(3, 20), file(4, 10)}, gc.Policy{}, gc.Plan{Compact: numbers{2, 4, 3, 1}},
		},
		"compaction stops once within the bound": {
			files{file(1, 30), file(2, 10), file(3, 20)}, gc.Policy{DeadPerLive: 1, Slack: 10 * kib}, gc.Plan{Compact: numbers{2, 3}},
		},
		"a stuck file is passed over": {
			files{stuck(file(1, 1)), file(2, 10)}, gc.Policy{}, gc.Plan{Compact: numbers{2}},
		},
		"others are not copied to make up for a stuck file": {
			files{stuck(file(1, 1)), file(2, 10)}, gc.Policy{Slack: 90 * kib}, gc.Plan{},
		},
		"a stuck file goes once nothing in it is live": {files{stuck(file(1, 0))}, gc.Policy{}, gc.Plan{Remove: numbers{1}}},
		"MaxCopy passes over files with more to copy": {
			files{{Number: 1, Bytes: 1000 * kib, Live: gc.Usage{Messages: 1, Bytes: 20*kib + 1}}, file(2, 20)},
			gc.Policy{MaxCopy: 20 * kib}, gc.Plan{Compact: numbers{2}},
		},
		"dense files cover for a sparse one": {
			files{file(1, 10), file(2, 50), file(3, 100)}, gc.Policy{DeadPerLive: 1}, gc.Plan{},
		},
		"Eager holds each file to the ratio, without slack": {
			files{file(1, 10), file(2, 50), file(3, 100)}, gc.Policy{DeadPerLive: 1, Slack: 1 << 30, Eager: true}, gc.Plan{Compact: numbers{1}},
		},
		"a tiny gain is not worth a copy": {
			files{{Number: 1, Bytes: 500, Live: gc.Usage{Messages: 1, Bytes: 10}}, file(2, 50)}, gc.Policy{Eager: true}, gc.Plan{Compact: numbers{2}},
		},
		"a new active file is not ended for its header": {
			files{{Number: 1, Bytes: 64, Active: true}}, gc.Policy{Eager: true, EndActive: true}, gc.Plan{},
		},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, test.want, gc.Decide(test.files, test.policy)) })
	}
}

func TestABacklogDrainedInOrderIsNeverCopied(t *testing.T) {
	files := []gc.File{file(1, 100), file(2, 100), file(3, 100), active(file(4, 100))}
	for len(files) > 1 {
		oldest := &files[0]
		*oldest = file(oldest.Number, oldest.Live.Messages-1)
		var want gc.Plan
		if oldest.Live.Messages == 0 {
			want.Remove = []uint32{oldest.Number}
		}
		require.Equal(t, want, gc.Decide(files, gc.Policy{DeadPerLive: 0.1, Slack: 100 * kib}))
		files = files[len(want.Remove):]
	}
}

// carryOut copies live records to the active file, as a store would.
func carryOut(files []gc.File, plan gc.Plan) []gc.File {
	const header = 64
	if last := &files[len(files)-1]; plan.EndActive {
		last.Active = false
		files = append(files, gc.File{Number: last.Number + 1, Bytes: header, Active: true})
	}
	last := &files[len(files)-1]
	for _, f := range files {
		if slices.Contains(plan.Compact, f.Number) {
			last.Bytes += f.Live.Bytes
			last.Live.Bytes += f.Live.Bytes
			last.Live.Messages += f.Live.Messages
		}
	}
	gone := slices.Concat(plan.Remove, plan.Compact)
	return slices.DeleteFunc(files, func(f gc.File) bool { return slices.Contains(gone, f.Number) })
}

func TestPlansLoseNothingAndComeToAnEnd(t *testing.T) {
	live := func(files []gc.File) (bytes int64) {
		for _, f := range files {
			bytes += f.Live.Bytes
		}
		return bytes
	}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		policy := gc.Policy{
			DeadPerLive: float64(random.IntN(4)) / 2, Slack: random.Int64N(3) * 50 * kib, MaxCopy: random.Int64N(3) * 30 * kib,
			Eager: random.IntN(2) == 0, EndActive: random.IntN(2) == 0,
		}
		files := make([]gc.File, 1+random.IntN(8))
		for i := range files {
			files[i] = file(uint32(i+1), max(0, random.Int64N(121)-20))
			files[i].Stuck, files[i].Active = random.IntN(8) == 0, i == len(files)-1
		}
		before := live(files)
		for rounds := len(files); ; rounds-- {
			plan := gc.Decide(files, policy)
			if len(plan.Remove)+len(plan.Compact) == 0 {
				require.False(t, plan.EndActive, "seed %d", seed)
				break
			}
			require.Positive(t, rounds, "seed %d still plans %+v", seed, plan)
			files = carryOut(files, plan)
			require.Equal(t, before, live(files), "seed %d", seed)
		}
	}
}
