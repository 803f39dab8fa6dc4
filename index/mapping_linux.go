package index

import (
	"reflect"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// trimMapping takes the file's pages out of the process's resident set; they
// stay in the page cache. It is only advice.
//
// The mapping cannot move while tx is open.
func trimMapping(tx *bbolt.Tx) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, mappedBytes(tx.DB()), unix.MADV_DONTNEED)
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
