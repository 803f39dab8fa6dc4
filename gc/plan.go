package gc

import (
	"cmp"
	"slices"
)

// File is what Decide needs to know of a journal file.
type File struct {
	Number uint32
	Bytes  int64 // written, live or not
	Live   Usage
	Active bool // still being appended to
	Stuck  bool // holds a live record that is damaged, and so cannot be copied
}

func (f File) dead() int64 { return f.Bytes - f.Live.Bytes }

func (f File) liveShare() float64 { return float64(f.Live.Bytes) / float64(max(f.Bytes, 1)) }

// Policy says how many dead bytes may stay. Tolerating more means copying less.
type Policy struct {
	DeadPerLive float64 // dead bytes allowed per live byte
	Slack       int64   // dead bytes allowed beyond that
	Eager       bool    // hold each file to DeadPerLive by itself, and not their sum
	EndActive   bool    // the active file may be ended early
	MaxCopy     int64   // files with more live bytes are not compacted; zero is no limit
}

// Allowance returns the dead bytes that may stay beside so many live ones.
func (p Policy) Allowance(live int64) int64 { return int64(p.DeadPerLive*float64(live)) + p.Slack }

// Plan is the work that brings a journal within a Policy.
type Plan struct {
	EndActive bool     // first start a new file: the active one is among the rest
	Remove    []uint32 // hold nothing live
	Compact   []uint32 // sparsest first
}

// minGain is well above the framing that even a new file has.
const minGain = 1 << 10

// Decide plans the collection of files. It picks the sparsest for compaction,
// because they free the most per byte copied, and no more of them than the
// policy demands.
func Decide(files []File, policy Policy) Plan {
	var plan Plan
	var live, dead int64
	var candidates []File
	for _, f := range files {
		live += f.Live.Bytes
		switch {
		case f.Active && !policy.EndActive:
		case f.Live.Messages == 0 && !f.Active:
			plan.Remove = append(plan.Remove, f.Number)
		case !f.Stuck:
			dead += f.dead()
			candidates = append(candidates, f)
		}
	}
	excess := dead - policy.Allowance(live)
	if policy.Eager {
		excess = dead
	}
	if excess <= 0 {
		return plan
	}
	slices.SortStableFunc(candidates, func(a, b File) int { return cmp.Compare(a.liveShare(), b.liveShare()) })
	for _, f := range candidates {
		if excess <= 0 {
			break
		}
		if f.dead() < minGain || policy.MaxCopy > 0 && f.Live.Bytes > policy.MaxCopy {
			continue
		}
		// Copying a file that is within the policy by itself would never end.
		if float64(f.dead()) <= policy.DeadPerLive*float64(f.Live.Bytes) {
			break
		}
		excess -= f.dead()
		plan.EndActive = plan.EndActive || f.Active
		if f.Live.Messages == 0 {
			plan.Remove = append(plan.Remove, f.Number)
		} else {
			plan.Compact = append(plan.Compact, f.Number)
		}
	}
	return plan
}
