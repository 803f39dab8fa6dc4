package idset

import (
	"math"

	"github.com/ketedb/kete/internal/wire"
)

// maxRunWords keeps what a few bytes can make a decoder allocate small.
const maxRunWords = 256

// Append encodes the set as runs of equal, adjacent words, ended by a run of
// length zero. See docs/format.md.
func (s *Set) Append(b []byte) []byte {
	var run word
	var length, next uint64 // next is the key after the last run written
	flush := func() {
		if length > 0 {
			b = wire.AppendFixed(wire.AppendUint(wire.AppendUint(b, length), run.key-next), run.bits)
			next = run.key + length
		}
	}
	for w := range s.words {
		if w.bits == run.bits && w.key == run.key+length && length < maxRunWords {
			length++
			continue
		}
		flush()
		run, length = w, 1
	}
	flush()
	return append(b, 0)
}

// Read decodes what Append wrote.
func Read(r *wire.Reader) Set {
	const keys = math.MaxUint64>>wordShift + 1
	var s Set
	var next uint64
	for length := r.Uint(); length > 0; length = r.Uint() {
		gap, members := r.Uint(), r.Fixed()
		r.Require(length <= maxRunWords && members != 0 && gap < keys && next+gap+length <= keys)
		if r.Err() != nil {
			return Set{}
		}
		for next += gap; length > 0; length, next = length-1, next+1 {
			s.addWord(word{next, members})
		}
	}
	return s
}
