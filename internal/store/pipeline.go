package store

import (
	"context"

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
// once, for upkeep that has fallen behind. The caller holds mu, which is
// released meanwhile.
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
