package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/ketedb/kete/internal/bytesize"
	"github.com/ketedb/kete/internal/fault"
	"github.com/ketedb/kete/internal/reserve"
	"github.com/ketedb/kete/journal"
)

// groups follows the journal's two newest groups, to bound their memory.
type groups struct {
	previous, current *journal.Commit
	currentBytes      int64
}

func (g *groups) join(commit *journal.Commit, bytes int64) {
	if commit != g.current {
		*g = groups{previous: g.current, current: commit}
	}
	g.currentBytes += bytes
}

// blocker returns the group that a writer must wait for, if any. A full group
// waits only for the one ahead of it, so the disk is never left idle.
func (g *groups) blocker(limit int64) *journal.Commit {
	switch {
	case g.currentBytes < limit:
		return nil
	case inFlight(g.previous):
		return g.previous
	case g.currentBytes >= 2*limit && inFlight(g.current):
		return g.current
	}
	return nil
}

func inFlight(c *journal.Commit) bool {
	if c == nil {
		return false
	}
	ended, _ := c.Result()
	return !ended
}

// awaitPipeline returns once a write can be admitted. If paced it also waits,
// once, for upkeep that has fallen behind. The caller holds mu,
// which is released meanwhile.
func (s *Store) awaitPipeline(ctx context.Context, paced bool) error {
	for {
		if err := s.writable(); err != nil {
			return err
		}
		var err error
		if blocker := s.groups.blocker(s.env.groupLimit()); blocker != nil {
			s.groups.current.Start()
			s.mu.Unlock()
			select {
			case <-blocker.Done():
			case <-ctx.Done():
				err = ctx.Err()
			}
		} else if paced && s.collector.behind {
			paced = false
			s.mu.Unlock()
			err = s.catchUp(ctx)
		} else {
			return nil
		}
		if s.mu.Lock(); err != nil {
			return err
		}
	}
}

// errQuota tells a refusal by MaxBytes from one by the disk.
var errQuota = fmt.Errorf("%w within the quota", fault.ErrFull)

// requireRoom refuses new data that would take the room kept for acks and
// compaction. The caller holds mu.
func (s *Store) requireRoom(bytes int64) error {
	if quota := s.options.MaxBytes; quota > 0 {
		kept := min(s.fileSize, quota/4)
		used := s.journal.Bytes() + s.state.Index.Size() + s.collector.manifestBytes
		if s.collector.overQuota = used+bytes > quota-kept; s.collector.overQuota {
			return fmt.Errorf("%w of %s for %s more: the store holds %s, and keeps %s for acks and compaction", errQuota,
				bytesize.Format(quota), bytesize.Format(bytes), bytesize.Format(used), bytesize.Format(kept))
		}
	}
	return s.env.reserve.Fill()
}

// reclaim frees what it can after a write was refused for lack of room, and
// reports whether another try makes sense.
func (s *Store) reclaim(ctx context.Context, refusal error) bool {
	if !errors.Is(refusal, errQuota) {
		s.logFailure("giving up the reserve", s.env.reserve.Spend(reserve.Working))
	}
	before := s.freed()
	if s.beginUpkeep(ctx) != nil {
		return false
	}
	defer s.endUpkeep()
	if s.freed() > before {
		return true
	}
	hadSpares := s.journal.Spares() > 0
	s.logFailure("deleting spare files", s.journal.DropSpares())
	report, _, err := s.step(ctx, s.loadPolicy(), anyFile)
	s.logFailure("collecting", err)
	return hadSpares || report.FilesRemoved > 0
}

func (s *Store) freed() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.collector.done.BytesFreed
}
