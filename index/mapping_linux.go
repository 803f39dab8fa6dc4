package index

import (
	"reflect"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// trimMapping takes the file's pages out of the process's resident set; they
// stay in the page cache. It also restores the read-ahead that bbolt turns off,
// without which a cold queue costs a seek a page. Both are only advice.
//
// The mapping cannot move while tx is open.
func trimMapping(tx *bbolt.Tx) {
	start, length := tx.DB().Info().Data, mappedBytes(tx.DB())
	for _, advice := range [...]uintptr{unix.MADV_DONTNEED, unix.MADV_NORMAL} {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, length, advice)
	}
}

// mappedBytes reads a field that bbolt does not export, or returns zero. The
// size that the file claims will not do: beyond the mapping, MADV_DONTNEED
// would wipe other memory.
func mappedBytes(db *bbolt.DB) uintptr {
	if field := reflect.ValueOf(db).Elem().FieldByName("datasz"); field.CanInt() {
		return uintptr(field.Int())
	}
	return 0
}
