package mstore

import (
	"context"

	"github.com/ketedb/kete/internal/store"
)

// ticket stands for an admitted batch. The zero value is a confirmed one.
type ticket struct {
	single    store.Ticket
	joint     *outcome // in place of single, for more than one store
	duplicate bool
}

// outcome is a result that comes later.
type outcome struct {
	done chan struct{}
	err  error // valid once done
}

func newOutcome() *outcome { return &outcome{done: make(chan struct{})} }

func (o *outcome) end(err error) {
	o.err = err
	close(o.done)
}

func (o *outcome) ended() bool {
	select {
	case <-o.done:
		return true
	default:
		return false
	}
}

func (t ticket) wait() error {
	if t.joint == nil {
		return t.single.Wait()
	}
	<-t.joint.done
	return t.joint.err
}

func (t ticket) done() <-chan struct{} {
	if t.joint == nil {
		return t.single.Done()
	}
	return t.joint.done
}

// Receipt follows a submitted batch.
type Receipt struct {
	ticket ticket
	placed []store.Placement
}

// Wait returns once the batch is confirmed. If ctx ends first the batch goes
// on, and the error wraps both ErrIndeterminate and ctx's.
func (r *Receipt) Wait(ctx context.Context) error {
	if err := awaitDone(ctx, r.Done()); err != nil {
		return err
	}
	return r.ticket.wait()
}

// Done is closed once Wait would not block.
func (r *Receipt) Done() <-chan struct{} { return r.ticket.done() }

// Duplicate reports whether Batch.Once made the batch change nothing. Wait
// then waits for the producer's earlier batches.
func (r *Receipt) Duplicate() bool { return r.ticket.duplicate }

// IDs returns the ids that the batch's messages have in q, in the order in
// which they were added. They are known at once, and count once confirmed.
func (r *Receipt) IDs(q *Queue) []ID {
	var ids []ID
	for _, p := range r.placed {
		if q != nil && p.Queue.Serial() == q.d.serial {
			ids = append(ids, ID(p.ID))
		}
	}
	return ids
}
