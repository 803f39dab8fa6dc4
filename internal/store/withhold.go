package store

import (
	"cmp"
	"context"
)

// Promise makes sure that a batch can be applied later, as Decided: it refuses
// what Submit would, and withholds the messages that the batch acknowledges.
func (s *Store) Promise(ctx context.Context, b *Batch) error {
	for {
		s.mu.Lock()
		_, err := s.check(ctx, b)
		if err = cmp.Or(err, s.journal.Err()); err == nil {
			b.withhold()
		}
		s.mu.Unlock()
		if err == nil || !s.reclaim(ctx, err) {
			return err
		}
	}
}

// Withhold renews a promise after a restart.
func (s *Store) Withhold(b *Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b.withhold()
}

func (b *Batch) withhold() {
	for _, a := range b.Acks {
		for _, id := range a.IDs {
			if a.Queue.state.Has(id) {
				a.Queue.withheld.Add(id)
				a.Queue.state.Ready.Remove(id)
			}
		}
	}
}

// Retract ends a promise without the batch. A message that is out to a cursor
// stays there, unless all are to be delivered again.
func (s *Store) Retract(b *Batch, redeliver bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range b.Acks {
		q := a.Queue
		q.endWithholding(a.IDs)
		for _, id := range a.IDs {
			var holder *Cursor
			for c := range q.cursors {
				if c.held.Has(id) {
					holder = c
				}
			}
			switch {
			case !q.state.Has(id):
			case redeliver:
				if holder != nil {
					holder.held.Remove(id)
				}
				q.putBack(id)
			case holder == nil:
				q.state.Ready.Add(id)
			}
		}
		q.notify()
	}
}

func (q *Queue) endWithholding(ids []uint64) {
	for _, id := range ids {
		q.withheld.Remove(id)
	}
}
