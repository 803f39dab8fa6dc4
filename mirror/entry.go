package mirror

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"

	"github.com/ketedb/kete/mstore"
)

// A command's Extensions are its seal: a version, the term in which it was
// resolved, and a checksum, since neither bbolt nor the transport has one.
const (
	sealVersion = 1
	sealedBytes = 1 + 8
	sealBytes   = sealedBytes + 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(head, data []byte) uint32 {
	return crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, data)
}

func seal(term uint64, data []byte) raft.Log {
	head := binary.BigEndian.AppendUint64(append(make([]byte, 0, sealBytes), sealVersion), term)
	return raft.Log{Data: data, Extensions: binary.BigEndian.AppendUint32(head, checksum(head, data))}
}

func checkSeal(l *raft.Log) error {
	switch s := l.Extensions; {
	case l.Type != raft.LogCommand:
	case len(s) < sealBytes || binary.BigEndian.Uint32(s[sealedBytes:]) != checksum(s[:sealedBytes], l.Data):
		return fmt.Errorf("entry %d of the log is %w", l.Index, mstore.ErrDamaged)
	case s[0] != sealVersion:
		return fmt.Errorf("entry %d of the log has version %d: %w", l.Index, s[0], mstore.ErrUnsupported)
	}
	return nil
}

func resolvedIn(l *raft.Log) uint64 { return binary.BigEndian.Uint64(l.Extensions[1:]) }
