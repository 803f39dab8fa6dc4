package store

import (
	"cmp"
	"time"

	"github.com/ketedb/kete/gc"
	"github.com/ketedb/kete/internal/state"
	"github.com/ketedb/kete/journal"
)

// Stats describes a store; see mstore.StoreStats.
type Stats struct {
	Files                 int
	FileSize, MaxBytes    int64
	Live                  gc.Usage
	DiskBytes, IndexBytes int64
	Copied                int64
	Checkpoints           int64
	Collected             gc.Report
	Journal               journal.Stats
	Full                  bool
	Failure, Upkeep       error
}

// Stats describes the store as it is now.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{
		Files: len(s.journal.Files()), FileSize: s.fileSize, MaxBytes: s.options.MaxBytes, Live: s.state.Ledger.Total(),
		DiskBytes: s.journal.DiskBytes(), IndexBytes: s.state.Index.Size(), Copied: s.state.Copied,
		Checkpoints: s.collector.checkpoints, Collected: s.collector.done, Journal: s.journal.Stats(), Full: s.tight(),
	}
	if !s.closed {
		stats.Failure, stats.Upkeep = s.journal.Err(), cmp.Or(s.collector.failure, s.collector.indexFailure)
	}
	return stats
}

// QueueStats describes a queue; see mstore.QueueStats.
type QueueStats struct {
	Messages, Claimed, Withheld, Spooled int64
	LiveBytes, SpooledBytes              int64
	Oldest                               time.Time
}

// Stats describes the queue as it is now.
func (q *Queue) Stats() (QueueStats, error) {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	if err := q.usable(); err != nil {
		return QueueStats{}, err
	}
	withheld := q.withheld.Within(&q.state.Pending, &q.state.Spooled)
	stats := QueueStats{Messages: q.state.Len(), Withheld: withheld.Len(), Spooled: q.state.Spooled.Len(), LiveBytes: q.state.LiveBytes(), Oldest: q.oldest()}
	stats.Claimed = stats.Messages - stats.Withheld - q.state.Ready.Len()
	if q.spool != nil {
		stats.SpooledBytes = q.store.env.Spool.Bytes(q.spool)
	}
	return stats, nil
}

// oldest looks at the head of each lane, and reads no message.
func (q *Queue) oldest() (oldest time.Time) {
	for from, more := uint64(0), true; more; {
		id, ok := q.state.Next(from)
		if !ok {
			break
		}
		p := q.locate(id)
		if p.spooled != nil {
			p.entry, p.doubt = q.store.env.Spool.Entry(p.spooled, id)
		}
		if p.doubt == nil && p.entry.Stored != 0 {
			oldest = earlier(oldest, time.UnixMilli(p.entry.Stored))
		}
		from, more = state.NextLane(id)
	}
	return oldest
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
