package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ketedb/kete/internal/command"
	"github.com/ketedb/kete/internal/fault"
	"github.com/ketedb/kete/internal/reserve"
	"github.com/ketedb/kete/journal"
)

// Batch is a set of changes to one store that happen together or not at all.
type Batch struct {
	Publishes []Publish
	Acks      []Ack
	Bytes     int64 // about what the publishes add to the journal

	// Placed is set by Submit: where each message went, in order.
	Placed []Placement
}

// Publish is one message for some queues.
type Publish struct {
	Targets  []*Queue
	Body     journal.Body // an envelope
	Priority uint8
	Expires  int64 // Unix nanoseconds, or zero
}

// Ack names messages that must be pending.
type Ack struct {
	Queue *Queue
	IDs   []uint64
}

// Placement is a message's id in one queue.
type Placement struct {
	Queue *Queue
	ID    uint64
}

// Ticket stands for an admitted write. The zero value is a confirmed one.
type Ticket struct{ commit *journal.Commit }

// Wait returns once the write is confirmed.
func (t Ticket) Wait() error {
	if t.commit == nil {
		return nil
	}
	if err := t.commit.Wait(); err != nil {
		return fmt.Errorf("%w: %w", fault.ErrIndeterminate, err)
	}
	return nil
}

// Start has the write done in the background.
func (t Ticket) Start() {
	if t.commit != nil {
		t.commit.Start()
	}
}

var alreadyDone = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Done is closed once Wait would not block. It needs a Start or a Wait.
func (t Ticket) Done() <-chan struct{} {
	if t.commit == nil {
		return alreadyDone
	}
	return t.commit.Done()
}

// Submit admits a batch. After an error nothing was written.
func (s *Store) Submit(ctx context.Context, b *Batch) (Ticket, error) {
	for {
		ticket, err := s.admit(ctx, b)
		if err == nil && ticket.commit == nil && len(b.Acks) > 0 {
			return ticket, s.saveUnlogged(context.WithoutCancel(ctx))
		}
		if err == nil || !errors.Is(err, fault.ErrFull) || !s.reclaim(ctx, err) {
			return ticket, err
		}
	}
}

func (s *Store) admit(ctx context.Context, b *Batch) (Ticket, error) {
	if err := ctx.Err(); err != nil {
		return Ticket{}, err
	}
	stage := newStage()
	defer stage.recycle()
	now := time.Now().UnixNano()

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.awaitPipeline(ctx, true); err != nil {
		return Ticket{}, err
	}
	for _, a := range b.Acks {
		if err := a.Queue.requirePending(a.IDs); err != nil {
			return Ticket{}, err
		}
		stage.addAck(a.Queue.state.Number, a.IDs)
	}
	if len(b.Publishes) == 0 {
		commit, err := s.recordIfRoom(stage)
		return Ticket{commit}, err
	}
	if err := s.resolvePublishes(b, stage, now); err != nil {
		return Ticket{}, err
	}
	commit, err := s.record(stage, s.options.Sync == SyncAlways, noReserve)
	if err != nil {
		return Ticket{}, err
	}
	for _, p := range b.Placed {
		p.Queue.arrived(commit, p.ID)
	}
	return Ticket{commit}, nil
}

// resolvePublishes gives each message its targets and ids. If the batch is
// refused after all, those ids stay unused.
func (s *Store) resolvePublishes(b *Batch, stage *stage, now int64) error {
	if err := s.requireRoom(b.Bytes); err != nil {
		return err
	}
	if err := s.extendLease(uint64(len(b.Publishes))); err != nil {
		return err
	}
	b.Placed = slices.Grow(b.Placed[:0], len(b.Publishes))
	for i := range b.Publishes {
		p, first := &b.Publishes[i], len(stage.targets)
		s.resolution++
		for _, q := range p.Targets {
			if q.state.Deleted {
				return q.gone()
			}
			if q.resolved == s.resolution {
				continue
			}
			q.resolved = s.resolution
			id := s.state.TakeID(q.state, p.Priority)
			stage.targets = append(stage.targets, command.Target{Queue: q.state.Number, ID: id})
			b.Placed = append(b.Placed, Placement{Queue: q, ID: id})
		}
		if targets := stage.targets[first:]; len(targets) > 0 {
			stage.add(command.Command{Kind: command.Publish, Targets: targets, Stored: now, Expires: p.Expires}, p.Body)
		}
	}
	return nil
}

// noReserve is the tier of writes that add data.
const noReserve reserve.Tier = -1

// record is the one way into the journal: it appends the staged commands and
// applies them. On a full disk it spends the reserve, up to a tier. The caller
// holds mu.
func (s *Store) record(stage *stage, sync bool, tier reserve.Tier) (*journal.Commit, error) {
	records := stage.encode()
	commit, err := s.journal.Append(records, sync)
	for spend := reserve.Working; spend <= tier && errors.Is(err, fault.ErrFull); spend++ {
		if err = s.env.reserve.Spend(spend); err == nil {
			commit, err = s.journal.Append(records, sync)
		}
	}
	if err != nil {
		return nil, err
	}
	liveBefore := s.state.Ledger.Total().Bytes
	var written int64
	for i := range records {
		s.state.Apply(&stage.commands[i], records[i].At)
		written += int64(records[i].At.Size)
	}
	s.groups.join(commit, written)
	if !sync && s.options.Sync == SyncPeriodic {
		s.arm(&s.alarms.sync, s.options.SyncInterval, (*Store).syncNow)
	}
	s.changed(records[0].At.File, written, liveBefore-s.state.Ledger.Total().Bytes)
	return commit, nil
}

// recordOne is record for a command without a body.
func (s *Store) recordOne(c command.Command, sync bool, tier reserve.Tier) (*journal.Commit, error) {
	stage := newStage()
	defer stage.recycle()
	stage.add(c, journal.Body{})
	return s.record(stage, sync, tier)
}

// leaseBlock is how many ids one synced record reserves.
const leaseBlock = 1 << 20

// extendLease sees to it that n more ids are under the recorded ceiling. Its
// record is synced in every mode, and precedes whatever uses them.
func (s *Store) extendLease(n uint64) error {
	lease := s.state.Lease
	need := max(lease.Floor, lease.High) + n
	if need <= lease.Ceiling {
		return nil
	}
	commit, err := s.recordOne(command.Command{Kind: command.Lease, Floor: lease.Floor, Ceiling: need + leaseBlock}, true, reserve.Working)
	if err == nil {
		s.lease = commit
	}
	return err
}
