package mstore_test

import (
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ketedb/kete/mstore"
)

// modelBatch is a batch, and what it should do.
type modelBatch struct {
	*mstore.Batch
	publishes []modelPublish
	acks      map[*modelQueue][]mstore.ID
	producer  string
	sequence  uint64
	info      mstore.PreparedBatch
}

type modelPublish struct {
	content mstore.Message
	to      []modelTarget
	lost    bool // it was transient, and prepared before a restart
}

// modelTarget is a queue, or a topic whose subscriptions count at the commit.
type modelTarget struct {
	queue *modelQueue
	topic *modelTopic
}

func (m *model) drawBatch(t *rapid.T, batch *mstore.Batch) *modelBatch {
	b := &modelBatch{Batch: batch, acks: map[*modelQueue][]mstore.ID{}}
	for range rapid.IntRange(0, 4).Draw(t, "publishes") {
		var named []mstore.Destination
		p := modelPublish{content: m.drawMessage(t)}
		for range rapid.IntRange(1, 3).Draw(t, "destinations") {
			destination, targets := m.drawTarget(t)
			named, p.to = append(named, destination), append(p.to, targets...)
		}
		if b.Publish(p.content, named...); len(p.to) > 0 {
			b.publishes = append(b.publishes, p)
		}
	}
	for range rapid.IntRange(0, 2).Draw(t, "acks") {
		q := m.drawQueue(t)
		for _, id := range drawSome(t, q.idsWhere(func(p *modelMessage) bool { return !p.withheld })) {
			if !slices.Contains(b.acks[q], id) {
				b.Ack(q.handle, id)
				b.acks[q] = append(b.acks[q], id)
			}
		}
	}
	return b
}

// drawTarget picks subscriptions one by one too, as it does queues.
func (m *model) drawTarget(t *rapid.T) (mstore.Destination, []modelTarget) {
	switch way := drawOneOf(t, "way", "queue", "topic", "exchange", "queue"); {
	case way == "topic" && len(m.topics) > 0:
		topic := m.drawTopic(t)
		return topic.handle, []modelTarget{{topic: topic}}
	case way == "exchange" && len(m.exchanges) > 0:
		x, key := m.drawExchange(t), drawRoutingKey(t)
		var targets []modelTarget
		for _, q := range x.route(key) {
			targets = append(targets, modelTarget{queue: q})
		}
		return x.handle.Route(key), targets
	}
	q := m.drawQueue(t)
	return q.handle, []modelTarget{{queue: q}}
}

// drawOnce may give the batch a producer, and reports whether it is a duplicate.
func (b *modelBatch) drawOnce(t *rapid.T, m *model) bool {
	if b.producer = drawOneOf(t, "producer", "", "p", "", "r"); b.producer == "" {
		return false
	}
	mark, known := m.producers[b.producer]
	b.sequence = rapid.Uint64Range(max(mark, 1)-1, mark+4).Draw(t, "sequence")
	b.Once(b.producer, b.sequence)
	return known && b.sequence <= mark
}

// apply changes the model. The receipt may be nil.
func (b *modelBatch) apply(t *rapid.T, m *model, receipt *mstore.Receipt) {
	for _, q := range sortedValues(m.queues) {
		q.remove(b.acks[q]...)
		var adds []mstore.Message
		for _, p := range b.publishes {
			if !p.lost && slices.ContainsFunc(p.to, func(to modelTarget) bool { return to.queue == q || to.topic != nil && to.topic == q.topic }) {
				adds = append(adds, p.content)
			}
		}
		q.arrive(t, receipt, adds...)
	}
	if b.producer != "" {
		m.producers[b.producer] = b.sequence
	}
}

// arrive adds messages. Without a receipt it finds their ids in the queue.
func (q *modelQueue) arrive(t *rapid.T, receipt *mstore.Receipt, contents ...mstore.Message) {
	var ids []mstore.ID
	if receipt != nil {
		ids = receipt.IDs(q.handle)
	} else if len(contents) > 0 {
		slices.SortStableFunc(contents, q.compare)
		for d, err := range q.handle.Browse() {
			require.NoError(t, err)
			if q.find(d.ID) == nil {
				ids = append(ids, d.ID)
			}
		}
	}
	require.Len(t, ids, len(contents), "new messages in %q", q.key())
	for i, id := range ids {
		q.add(t, id, contents[i])
	}
}

func (m *model) commit(t *rapid.T) {
	b := m.drawBatch(t, m.engine.NewBatch())
	duplicate := b.drawOnce(t, m)
	require.NoError(t, b.Commit(t.Context()))
	if !duplicate {
		b.apply(t, m, nil)
	}
}

func (m *model) commitMistake(t *rapid.T) {
	q, b := m.drawQueue(t), m.drawBatch(t, m.engine.NewBatch())
	want := mstore.ErrConflict
	if rapid.Bool().Draw(t, "invalid") {
		b.Publish(mstore.Message{})
		want = mstore.ErrInvalid
	} else {
		b.Ack(q.handle, drawOneOf(t, "id", append(q.idsWhere((*modelMessage).isWithheld), q.drawAbsent(t))...))
	}
	if rapid.Bool().Draw(t, "prepare") {
		require.ErrorIs(t, b.Prepare(t.Context(), "mistake"), want)
	} else {
		require.ErrorIs(t, b.Commit(t.Context()), want)
	}
}

// submit has several batches in flight, and a later one may ack what an
// earlier one published.
func (m *model) submit(t *rapid.T) {
	m.drawQueue(t) // skips before anything is in flight
	batch := m.engine.NewBatch()
	var receipts []*mstore.Receipt
	for range rapid.IntRange(1, 3).Draw(t, "batches") {
		b := m.drawBatch(t, batch)
		duplicate := b.drawOnce(t, m)
		receipt, err := b.Submit(t.Context())
		require.NoError(t, err)
		require.Equal(t, duplicate, receipt.Duplicate())
		if !duplicate {
			b.apply(t, m, receipt)
		}
		receipts = append(receipts, receipt)
	}
	for _, receipt := range receipts {
		require.NoError(t, receipt.Wait(t.Context()))
	}
}

func (m *model) forgetProducer(t *rapid.T) {
	producer := drawOneOf(t, "producer", "p", "r")
	require.NoError(t, m.engine.ForgetProducer(t.Context(), producer))
	delete(m.producers, producer)
}

// drawXID returns an xid, and its index in m.prepared or -1.
func (m *model) drawXID(t *rapid.T) (string, int) {
	xid := drawOneOf(t, "xid", "1", "2")
	return xid, slices.IndexFunc(m.prepared, func(b *modelBatch) bool { return b.info.XID == xid })
}

func (m *model) prepare(t *rapid.T) {
	b := m.drawBatch(t, m.engine.NewBatch())
	xid, i := m.drawXID(t)
	err := b.Prepare(t.Context(), xid)
	if i >= 0 {
		require.ErrorIs(t, err, mstore.ErrConflict)
		return
	}
	require.NoError(t, err)
	b.info = mstore.PreparedBatch{XID: xid, Publishes: len(b.publishes)}
	for q, ids := range b.acks {
		b.info.Acks += len(ids)
		for _, id := range ids {
			q.find(id).withheld, q.find(id).inDoubt = true, true
		}
	}
	m.prepared = append(m.prepared, b)
}

// decide returns the batch that a call has ended, or else an empty one.
func (m *model) decide(t *rapid.T, call func(xid string) error) *modelBatch {
	xid, i := m.drawXID(t)
	if i < 0 {
		require.ErrorIs(t, call(xid), mstore.ErrNotFound)
		return &modelBatch{}
	}
	require.NoError(t, call(xid))
	b := m.prepared[i]
	m.prepared = slices.Delete(m.prepared, i, i+1)
	return b
}

func (m *model) commitPrepared(t *rapid.T) {
	m.decide(t, func(xid string) error { return m.engine.CommitPrepared(t.Context(), xid) }).apply(t, m, nil)
}

func (m *model) rollBack(t *rapid.T) {
	for q, ids := range m.decide(t, func(xid string) error { return m.engine.RollbackPrepared(t.Context(), xid) }).acks {
		for _, id := range ids {
			if p := q.find(id); p != nil {
				p.holder, p.withheld = nil, false
			}
		}
	}
}

func (m *model) preparedNames(is func(modelTarget) bool) bool {
	for _, b := range m.prepared {
		for q := range b.acks {
			if is(modelTarget{queue: q}) {
				return true
			}
		}
		if slices.ContainsFunc(b.publishes, func(p modelPublish) bool { return slices.ContainsFunc(p.to, is) }) {
			return true
		}
	}
	return false
}

func (b *modelBatch) forgetTransient() {
	maps.DeleteFunc(b.acks, func(q *modelQueue, _ []mstore.ID) bool { return q.options.Transient })
	for i := range b.publishes {
		p := &b.publishes[i]
		p.lost = p.content.Transient
		p.to = slices.DeleteFunc(p.to, func(to modelTarget) bool { return to.queue != nil && to.queue.options.Transient })
	}
}

func (m *model) checkPrepared(t *rapid.T, got []mstore.PreparedBatch) {
	require.Len(t, got, len(m.prepared))
	for i, b := range m.prepared {
		got[i].Prepared, got[i].Destinations = time.Time{}, nil
		require.Equal(t, b.info, got[i])
	}
}
