package store

import (
	"math"
	"slices"
)

// TakeID returns the id for a message that a later batch will bring.
func (q *Queue) TakeID(priority uint8) uint64 {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	return q.store.state.TakeID(q.state, priority)
}

// TakeOver follows another process's time with the same messages: any of them
// may have been handed out.
func (s *Store) TakeOver() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Lease.Floor = max(s.state.Lease.Floor, s.state.Lease.High)
}

// Room refuses what a full disk would.
func (e *Env) Room() error { return e.reserve.Fill() }

// NextRequeues returns those of ids that Requeue would count, and their counts
// after that. It changes nothing but the order of ids.
func (c *Cursor) NextRequeues(ids []uint64) (held []uint64, counts []uint32, err error) {
	c.queue.store.mu.Lock()
	defer c.queue.store.mu.Unlock()
	held, err = c.requireHeld(ids)
	for _, id := range held {
		counts = append(counts, c.queue.nextRequeues(id))
	}
	return held, counts, err
}

func (q *Queue) nextRequeues(id uint64) uint32 { return min(q.state.Requeues[id], math.MaxInt32-1) + 1 }

// SetRequeues sets the counts of ids.
func (q *Queue) SetRequeues(ids []uint64, counts []uint32) error {
	byID := make(map[uint64]uint32, len(ids))
	for i, id := range ids {
		byID[id] = counts[i]
	}
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	if err := q.writable(); err != nil {
		return err
	}
	return q.recordRequeues(slices.Clone(ids), func(id uint64) uint32 { return byID[id] })
}
