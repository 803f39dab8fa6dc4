package index

import (
	"slices"

	"github.com/ketedb/kete/internal/wire"
)

// A segment is a count and that many entries, ascending by id. An entry is a
// byte of flags, then a varint for each field that is not as predicted, in the
// order of the flags. The prediction is the entry before with the next id and
// the offset just behind its record; for the first entry it is all zero, with
// the segment's first id. Differences wrap around.
const (
	hasID      = 1 << iota // unsigned: how many ids are skipped
	hasFile                // signed difference
	hasOffset              // signed difference
	hasSize                // signed difference
	hasShare               // signed difference
	hasStored              // signed difference
	hasExpires             // signed difference
	isEmbedded             // no varint
)

// advance turns an entry into the prediction for the next.
func (e *Entry) advance() {
	e.ID++
	e.At.Offset += e.At.Size
}

func appendSegment(b []byte, firstID uint64, entries []Entry) []byte {
	b = wire.AppendLen(b, len(entries))
	want := Entry{ID: firstID}
	for i := range entries {
		e, flagsAt := &entries[i], len(b)
		b = append(b, 0)
		if e.ID != want.ID {
			b[flagsAt] |= hasID
			b = wire.AppendUint(b, e.ID-want.ID)
		}
		differ := func(flag byte, by int64) {
			if by != 0 {
				b[flagsAt] |= flag
				b = wire.AppendInt(b, by)
			}
		}
		differ(hasFile, int64(int32(e.At.File-want.At.File)))
		differ(hasOffset, int64(int32(e.At.Offset-want.At.Offset)))
		differ(hasSize, int64(int32(e.At.Size-want.At.Size)))
		differ(hasShare, int64(int32(e.Share-want.Share)))
		differ(hasStored, e.Stored-want.Stored)
		differ(hasExpires, e.Expires-want.Expires)
		if e.Embedded {
			b[flagsAt] |= isEmbedded
		}
		want = *e
		want.advance()
	}
	return b
}

// decodeSegment appends the entries in data to into.
func decodeSegment(into []Entry, firstID uint64, data []byte) ([]Entry, error) {
	r := wire.NewReader(data)
	count := r.Len()
	if count == 0 || count > segmentIDs {
		return nil, wire.ErrMalformed
	}
	into = slices.Grow(into, count)
	e := Entry{ID: firstID}
	for range count {
		flags := r.Byte()
		if flags&hasID != 0 {
			e.ID += min(r.Uint(), segmentIDs)
		}
		if e.ID-firstID >= segmentIDs {
			return nil, wire.ErrMalformed
		}
		difference := func(flag byte) int64 {
			if flags&flag == 0 {
				return 0
			}
			return r.Int()
		}
		e.At.File += uint32(difference(hasFile))
		e.At.Offset += uint32(difference(hasOffset))
		e.At.Size += uint32(difference(hasSize))
		e.Share += uint32(difference(hasShare))
		e.Stored += difference(hasStored)
		e.Expires += difference(hasExpires)
		e.Embedded = flags&isEmbedded != 0
		into = append(into, e)
		e.advance()
	}
	r.Require(len(r.Rest()) == 0)
	if r.Err() != nil {
		return nil, r.Err()
	}
	return into, nil
}
