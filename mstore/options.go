package mstore

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/ketedb/kete/internal/bytesize"
	"github.com/ketedb/kete/internal/envelope"
	"github.com/ketedb/kete/internal/store"
	"github.com/ketedb/kete/journal"
)

// Options configures an Engine. A zero field means the safe default.
type Options struct {
	Store StoreOptions
	// MemoryBudget is what the engine's caches and buffers aim to stay within,
	// in bytes: 64 MiB by default, and at least 1 MiB.
	MemoryBudget int64
	// Logger is told of recovery, damage and failed background work. The
	// default is slog.Default.
	Logger *slog.Logger
	// ReadOnly opens an existing directory without changing a byte of it, even
	// after a crash. Several readers can share a directory, but not with a writer.
	ReadOnly bool
	// MustExist fails with ErrNotFound instead of making a new directory.
	MustExist bool
}

// StoreOptions are the settings of one store. Any of them may change from one
// Open to the next.
type StoreOptions struct {
	// FileSize is the size of new journal files, from 64 KiB to 1 GiB. Zero
	// keeps what the store has, which is 32 MiB when it is new.
	FileSize int64
	Sync     SyncMode
	// SyncInterval is the longest wait for a sync under SyncPeriodic: a second
	// by default.
	SyncInterval time.Duration
	Compression  Compression
	// MaxBytes is a quota for the store's files, at least 128 KiB. A publish
	// that would exceed it gets ErrFull. Zero is no quota.
	MaxBytes int64
	// ArchiveDir receives collected journal files, in a folder for each store,
	// instead of their being deleted. Nothing ever removes them from there.
	ArchiveDir string
}

// SyncMode says when a write is confirmed. In every mode a confirmed write
// survives the death of the process, and a power cut damages nothing.
type SyncMode uint8

const (
	// SyncAlways confirms a write once it is on the disk.
	SyncAlways = SyncMode(store.SyncAlways)
	// SyncPeriodic confirms a write once the system has it. A power cut loses
	// up to SyncInterval of confirmed writes.
	SyncPeriodic = SyncMode(store.SyncPeriodic)
	// SyncNever is SyncPeriodic without the timer. A power cut loses what
	// followed the last checkpoint or Engine.Sync.
	SyncNever = SyncMode(store.SyncNever)
)

// Compression is how bodies are stored. One that does not shrink is stored as
// it is, and every store reads all kinds.
type Compression uint8

// The kinds of compression. S2 is faster, and Zstd is smaller.
const (
	NoCompression = Compression(envelope.None)
	S2            = Compression(envelope.S2)
	Zstd          = Compression(envelope.Zstd)
)

const (
	defaultMemoryBudget = 64 << 20
	minMemoryBudget     = 1 << 20
	minQuota            = 128 << 10
)

// Validate returns the ErrInvalid that Open would, without touching a file.
func (o *Options) Validate() error {
	if o.MemoryBudget != 0 && o.MemoryBudget < minMemoryBudget {
		return fmt.Errorf("%w: a memory budget of %s is below 1 MiB", ErrInvalid, bytesize.Format(o.MemoryBudget))
	}
	return o.Store.validate()
}

func (o *StoreOptions) validate() error {
	var problem string
	switch {
	case o.FileSize != 0 && (o.FileSize < journal.MinFileSize || o.FileSize > journal.MaxFileSize):
		problem = fmt.Sprintf("a file size of %s is not between 64 KiB and 1 GiB", bytesize.Format(o.FileSize))
	case o.Sync > SyncNever:
		problem = fmt.Sprintf("there is no sync mode %d", o.Sync)
	case o.SyncInterval < 0:
		problem = fmt.Sprintf("the sync interval %s is negative", o.SyncInterval)
	case o.Compression > Zstd:
		problem = fmt.Sprintf("there is no compression %d", o.Compression)
	case o.MaxBytes != 0 && o.MaxBytes < minQuota:
		problem = fmt.Sprintf("a quota of %s is below 128 KiB", bytesize.Format(o.MaxBytes))
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", ErrInvalid, problem)
}

func (o *StoreOptions) internal() store.Options {
	return store.Options{
		FileSize: o.FileSize, Sync: store.SyncMode(o.Sync), SyncInterval: cmp.Or(o.SyncInterval, time.Second),
		MaxBytes: o.MaxBytes, ArchiveDir: o.ArchiveDir,
	}
}
