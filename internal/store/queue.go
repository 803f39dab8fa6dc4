package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/ketedb/kete/internal/command"
	"github.com/ketedb/kete/internal/fault"
	"github.com/ketedb/kete/internal/idset"
	"github.com/ketedb/kete/internal/reserve"
	"github.com/ketedb/kete/internal/state"
	"github.com/ketedb/kete/journal"
)

// Queue is a queue of an open store. Store.mu guards its fields.
type Queue struct {
	store       *Store
	state       *state.Queue
	unconfirmed []arrival     // oldest first
	wake        chan struct{} // closed at the next change, if a cursor waits
	cursors     map[*Cursor]struct{}
	resolved    uint64
}

// arrival is the first of the messages that one group brings to a queue.
type arrival struct {
	commit   *journal.Commit
	sequence uint64
}

// Queues returns the store's queues, oldest first.
func (s *Store) Queues() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.queues), func(a, b *Queue) int { return cmp.Compare(a.state.Number, b.state.Number) })
}

// Declare makes a queue. Names are the caller's business.
func (s *Store) Declare(d *command.Definition) (*Queue, Ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.writable(); err != nil {
		return nil, Ticket{}, err
	}
	if err := s.env.reserve.Fill(); err != nil {
		return nil, Ticket{}, err
	}
	// The lease rides along, so that the first publish need not wait for it.
	if err := s.extendLease(1); err != nil {
		return nil, Ticket{}, err
	}
	number := s.state.NextQueue
	commit, err := s.recordOne(command.Command{Kind: command.Declare, Queue: number, Definition: d}, s.options.Sync == SyncAlways, noReserve)
	if err != nil {
		return nil, Ticket{}, err
	}
	q := &Queue{store: s, state: s.state.Queues[number]}
	s.queues[number] = q
	return q, Ticket{commit}, nil
}

// Store returns the store that holds q.
func (q *Queue) Store() *Store { return q.store }

// Definition returns what q was declared with. The caller must not change it.
func (q *Queue) Definition() *command.Definition {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	return q.state.Definition
}

// Len counts the pending messages.
func (q *Queue) Len() int64 {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	return q.state.Len()
}

func (q *Queue) gone() error {
	return fmt.Errorf("queue %q was deleted: %w", q.state.Definition.Name, fault.ErrNotFound)
}

func (q *Queue) usable() error {
	if err := q.store.usable(); err != nil || !q.state.Deleted {
		return err
	}
	return q.gone()
}

func (q *Queue) writable() error {
	if err := q.store.writable(); err != nil {
		return err
	}
	return q.usable()
}

func (q *Queue) requirePending(ids []uint64) error {
	if q.state.Deleted {
		return q.gone()
	}
	for _, id := range ids {
		if !q.state.Has(id) {
			return fmt.Errorf("%w: message %d is not pending in queue %q", fault.ErrConflict, id, q.state.Definition.Name)
		}
	}
	return nil
}

// Ack acknowledges those of ids that are pending, and may reorder ids. The
// record goes out with the next group.
func (q *Queue) Ack(ids []uint64) error {
	outruns, err := q.ack(ids)
	if outruns {
		return q.store.catchUp(context.Background())
	}
	return err
}

// ack also reports whether dead bytes are outrunning compaction.
func (q *Queue) ack(ids []uint64) (outruns bool, err error) {
	s, stage := q.store, newStage()
	defer stage.recycle()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cmp.Or(s.awaitPipeline(context.Background(), false), q.usable()); err != nil {
		return false, err
	}
	stage.addAck(q.state.Number, partition(ids, q.state.Has))
	err = s.recordSoon(stage)
	return err == nil && s.collector.behind, err
}

// partition moves the ids that pass to the front, and returns them.
func partition(ids []uint64, pass func(uint64) bool) []uint64 {
	n := 0
	for i, id := range ids {
		if pass(id) {
			ids[n], ids[i] = id, ids[n]
			n++
		}
	}
	return ids[:n]
}

// recordSoon records commands that nobody waits for.
func (s *Store) recordSoon(stage *stage) error {
	if len(stage.commands) == 0 {
		return nil
	}
	if _, err := s.recordIfRoom(stage); err != nil {
		return err
	}
	s.arm(&s.alarms.flush, flushDelay, (*Store).flushNow)
	return nil
}

// Purge drops all pending messages, and counts them.
func (q *Queue) Purge() (int64, Ticket, error) {
	s := q.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := q.writable(); err != nil {
		return 0, Ticket{}, err
	}
	n := q.state.Len()
	commit, err := s.recordOne(command.Command{Kind: command.Purge, Queue: q.state.Number}, s.options.Sync == SyncAlways, reserve.Last)
	if err != nil {
		return 0, Ticket{}, err
	}
	return n, Ticket{commit}, nil
}

// Delete drops the queue and its messages.
func (q *Queue) Delete() (Ticket, error) {
	s := q.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := q.writable(); err != nil {
		return Ticket{}, err
	}
	commit, err := s.recordOne(command.Command{Kind: command.Delete, Queue: q.state.Number}, s.options.Sync == SyncAlways, reserve.Last)
	if err != nil {
		return Ticket{}, err
	}
	delete(s.queues, q.state.Number)
	q.dismiss()
	return Ticket{commit}, nil
}

// dismiss takes back what is out to cursors, and wakes them to find out why.
func (q *Queue) dismiss() {
	for c := range q.cursors {
		c.releaseAll()
	}
	q.notify()
}

func (q *Queue) notify() {
	if q.wake != nil {
		close(q.wake)
		q.wake = nil
	}
}

// arrived notes a message that is visible once commit is confirmed.
func (q *Queue) arrived(commit *journal.Commit, id uint64) {
	if n := len(q.unconfirmed); n == 0 || q.unconfirmed[n-1].commit != commit {
		q.horizon()
		q.unconfirmed = append(q.unconfirmed, arrival{commit: commit, sequence: state.Sequence(id)})
	}
	q.notify()
}

// horizon returns the first sequence number that is not confirmed.
func (q *Queue) horizon() uint64 {
	for len(q.unconfirmed) > 0 {
		if ended, err := q.unconfirmed[0].commit.Result(); !ended || err != nil {
			return q.unconfirmed[0].sequence
		}
		q.unconfirmed = slices.Delete(q.unconfirmed, 0, 1)
	}
	return math.MaxUint64
}

// firstBelow returns the first id of a set, from an id on, whose sequence
// number is below a horizon.
func firstBelow(ids *idset.Set, from, horizon uint64) (uint64, bool) {
	for more := true; more; {
		id, ok := ids.Next(from)
		if !ok || state.Sequence(id) < horizon {
			return id, ok
		}
		from, more = state.NextLane(id)
	}
	return 0, false
}
