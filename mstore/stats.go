package mstore

import (
	"time"

	"github.com/ketedb/kete/gc"
	"github.com/ketedb/kete/internal/store"
)

// Stats describes an engine. Taking it reads no message.
type Stats struct {
	Stores []StoreStats `json:"stores"`
	Queues []QueueStats `json:"queues"`
}

// StoreStats describes a store.
type StoreStats struct {
	Name       string    `json:"name"`
	Messages   int64     `json:"messages"`
	Oldest     time.Time `json:"oldest,omitzero"` // when the oldest pending message was stored
	LiveBytes  int64     `json:"live_bytes"`      // journal space that pending messages take
	DiskBytes  int64     `json:"disk_bytes"`      // of journal files, spares included
	IndexBytes int64     `json:"index_bytes"`
	Files      int       `json:"files"`
	FileSize   int64     `json:"file_size"`
	MaxBytes   int64     `json:"max_bytes,omitzero"`
	// BytesCopied is what compaction has copied in the store's whole life.
	BytesCopied int64 `json:"bytes_copied"`
	// Full is set from a refusal with ErrFull until there is room again.
	Full bool `json:"full,omitzero"`
	// Failure is why the store takes no writes, if it does not.
	Failure string `json:"failure,omitzero"`
	// Warning is why the last checkpoint or collection failed, if it did.
	Warning  string   `json:"warning,omitzero"`
	Activity Activity `json:"activity,omitzero"`
}

// Activity counts what a store has done since Open.
type Activity struct {
	Commits      int64         `json:"commits"`
	Writes       int64         `json:"writes"` // Commits/Writes is the mean size of a group
	BytesWritten int64         `json:"bytes_written"`
	Syncs        int64         `json:"syncs"`
	SyncTime     time.Duration `json:"sync_nanoseconds"` // in groups that were synced, their writes included
	Checkpoints  int64         `json:"checkpoints"`
	Collected    gc.Report     `json:"collected"`
}

// QueueStats describes a queue.
type QueueStats struct {
	Name      string    `json:"name"`
	Store     string    `json:"store"`
	Messages  int64     `json:"messages"`
	Claimed   int64     `json:"claimed"`    // of Messages, those out to cursors
	LiveBytes int64     `json:"live_bytes"` // queues share the bytes of a message that they share
	Oldest    time.Time `json:"oldest,omitzero"`
}

// Stats describes the stores and queues, by name.
func (e *Engine) Stats() Stats {
	var stats Stats
	whole := storeStats(defaultStore, e.store.Stats())
	for _, q := range e.Queues() {
		one, err := q.Stats()
		if err != nil {
			continue // deleted meanwhile
		}
		stats.Queues = append(stats.Queues, one)
		if whole.Oldest.IsZero() || !one.Oldest.IsZero() && one.Oldest.Before(whole.Oldest) {
			whole.Oldest = one.Oldest
		}
	}
	stats.Stores = append(stats.Stores, whole)
	return stats
}

func storeStats(name string, s store.Stats) StoreStats {
	stats := StoreStats{
		Name: name, Messages: s.Live.Messages, LiveBytes: s.Live.Bytes, DiskBytes: s.DiskBytes, IndexBytes: s.IndexBytes,
		Files: s.Files, FileSize: s.FileSize, MaxBytes: s.MaxBytes, BytesCopied: s.Copied, Full: s.Full,
		Activity: Activity{
			Commits: s.Journal.Appends, Writes: s.Journal.Writes, BytesWritten: s.Journal.BytesWritten,
			Syncs: s.Journal.Syncs, SyncTime: s.Journal.SyncTime, Checkpoints: s.Checkpoints, Collected: s.Collected,
		},
	}
	if s.Failure != nil {
		stats.Failure = s.Failure.Error()
	}
	if s.Upkeep != nil {
		stats.Warning = s.Upkeep.Error()
	}
	return stats
}

// Stats describes the queue.
func (q *Queue) Stats() (QueueStats, error) {
	s, err := q.queue.Stats()
	if err != nil {
		return QueueStats{}, err
	}
	return QueueStats{Name: q.name, Store: defaultStore, Messages: s.Messages, Claimed: s.Claimed, LiveBytes: s.LiveBytes, Oldest: s.Oldest}, nil
}
