package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/ketedb/kete/mstore"
)

// Add makes a running node a member. It joins without a vote, is brought up to
// date while traffic goes on, and gets its vote once it has caught up; Add then
// returns. After any error, call it again. For a member, it changes the address.
func (n *Node) Add(ctx context.Context, p Peer) error {
	t := n.tenure.Load()
	if err := cmp.Or(checkID(p.ID), n.options.checkReachable(p.Address), t.Leading()); err != nil {
		return err
	}
	known, _ := n.member(p.ID)
	if known.Voter && known.Peer == p {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	err := n.add(ctx, p, t.term.Load())
	if err == nil {
		return nil
	}
	return fmt.Errorf("adding %q at %s: %w", p.ID, p.Address, cmp.Or(t.Leading(), err))
}

func (n *Node) add(ctx context.Context, p Peer, term uint64) error {
	id, address := raft.ServerID(p.ID), raft.ServerAddress(p.Address)
	if p.ID != n.options.ID {
		if err := n.sender.probe(ctx, p, term); err != nil {
			return err
		}
	}
	_ = n.trim() // see replayBytes; at worst the node gets the log
	n.followers.update(p.ID, term, func(f *follower) { f.match = 0 })
	// This leaves a voter its vote.
	if err := n.explain(await(ctx, n.raft.AddNonvoter(id, address, 0, 0))); err != nil {
		return err
	}
	if m, _ := n.member(p.ID); m.Voter {
		return nil
	}
	// A node has caught up once it takes little time for what came meanwhile.
	for quick := false; !quick; {
		began := time.Now()
		if err := n.awaitMatch(ctx, p.ID, term, n.raft.LastIndex()); err != nil {
			return err
		}
		quick = time.Since(began) < n.options.ElectionTimeout
	}
	n.reconfiguring.Lock()
	defer n.reconfiguring.Unlock()
	if _, ok := n.member(p.ID); !ok {
		return errRemoved
	}
	return n.explain(await(ctx, n.raft.AddVoter(id, address, 0, 0)))
}

var errRemoved = fmt.Errorf("%w: the node was removed meanwhile", mstore.ErrConflict)

func (n *Node) awaitMatch(ctx context.Context, id string, term, index uint64) error {
	for {
		progress := n.progress.next()
		if _, ok := n.member(id); !ok {
			return errRemoved
		}
		if n.followers.get(id, term).match >= index {
			return nil
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return errors.Join(ctx.Err(), n.syncs.failure(id))
		}
	}
}

// Remove takes a node out of the cluster, whether it runs or not, and ignores an
// id that is no member's. A leader that removes itself ends its term.
func (n *Node) Remove(ctx context.Context, id string) error {
	t := n.tenure.Load()
	if err := t.Leading(); err != nil {
		return err
	}
	n.reconfiguring.Lock()
	defer n.reconfiguring.Unlock()
	if !slices.ContainsFunc(n.members(), func(m Member) bool { return m.Voter && m.ID != id }) {
		return fmt.Errorf("%w: %q is the last voter", mstore.ErrConflict, id)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	if err := await(ctx, n.raft.RemoveServer(raft.ServerID(id), 0, 0)); err != nil {
		return fmt.Errorf("removing %q: %w", id, n.explain(err))
	}
	n.followers.update(id, t.term.Load(), func(f *follower) { *f = follower{} })
	n.syncs.forget(id)
	return nil
}

// explain turns raft's errors into this package's.
func (n *Node) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrLeadershipLost):
		return fmt.Errorf("%w: %w", mstore.ErrIndeterminate, n.refusal())
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress), n.stopped() != nil:
		return n.refusal()
	}
	return err
}

func (n *Node) members() []Member {
	var members []Member
	for _, s := range n.raft.GetConfiguration().Configuration().Servers {
		members = append(members, Member{Peer: Peer{ID: string(s.ID), Address: string(s.Address)}, Voter: s.Suffrage == raft.Voter})
	}
	return members
}

func (n *Node) member(id string) (Member, bool) {
	for _, m := range n.members() {
		if m.ID == id {
			return m, true
		}
	}
	return Member{}, false
}

func (n *Node) replicatesTo(id string, term uint64) bool {
	_, ok := n.member(id)
	return ok && n.ctx.Err() == nil && n.leadsIn(term)
}
