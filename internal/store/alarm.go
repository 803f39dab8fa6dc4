package store

import (
	"cmp"
	"context"
	"time"
)

const (
	// flushDelay is how long an ack may wait for a group to ride with.
	flushDelay = 20 * time.Millisecond

	tick = time.Second
	// Counted in ticks: from a change to its checkpoint, and from the last
	// change to the store's rest.
	checkpointTicks = 5
	restTicks       = 5
)

// alarms are armed by changes, so an idle store has none. Store.mu guards them.
type alarms struct {
	flush, sync, tick alarm

	stirred    bool // since the last tick
	idleTicks  int
	dirtyTicks int
}

type alarm struct {
	timer *time.Timer
	armed bool
}

func (a *alarms) stop() {
	for _, one := range []*alarm{&a.flush, &a.sync, &a.tick} {
		if one.timer != nil {
			one.timer.Stop()
		}
	}
}

// arm has ring called after a delay, unless a is armed already. Each alarm
// always has the same ring. The caller holds mu.
func (s *Store) arm(a *alarm, delay time.Duration, ring func(*Store)) {
	if a.armed || s.closed || s.env.Manual || s.env.ReadOnly {
		return
	}
	a.armed = true
	if a.timer != nil {
		a.timer.Reset(delay)
		return
	}
	a.timer = time.AfterFunc(delay, func() {
		s.mu.Lock()
		a.armed = false
		closed := s.closed
		s.mu.Unlock()
		if !closed {
			ring(s)
		}
	})
}

func (s *Store) flushNow() {
	s.logFailure("writing acks", cmp.Or(s.journal.Barrier(false).Wait(), s.saveUnlogged(context.Background())))
}

func (s *Store) syncNow() { s.logFailure("syncing", s.journal.Barrier(true).Wait()) }

// stir notes that the store is not idle. The caller holds mu.
func (s *Store) stir() {
	s.alarms.stirred = true
	s.arm(&s.alarms.tick, tick, (*Store).onTick)
}

func (s *Store) onTick() {
	s.mu.Lock()
	a := &s.alarms
	if a.idleTicks++; a.stirred {
		a.stirred, a.idleTicks = false, 0
	}
	if a.dirtyTicks++; !s.collector.dirty {
		a.dirtyTicks = 0
	}
	if a.dirtyTicks >= checkpointTicks {
		a.dirtyTicks, s.collector.checkpointDue = 0, true
	}
	idle := a.idleTicks
	if idle < restTicks {
		s.arm(&a.tick, tick, (*Store).onTick)
	}
	s.collector.backingOff = false
	s.review()
	s.mu.Unlock()

	if idle != 1 && idle < restTicks {
		return
	}
	s.env.workers <- struct{}{}
	defer func() { <-s.env.workers }()
	if idle == 1 {
		s.logFailure("marking the journal as synced", s.journal.Mark())
	} else {
		s.refill()
		_, err := s.settle(context.Background(), s.restPolicy())
		s.logFailure("collecting", err)
	}
}
