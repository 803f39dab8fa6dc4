package mstore_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ketedb/kete/internal/layout"
	"github.com/ketedb/kete/internal/simfs"
	"github.com/ketedb/kete/mstore"
)

// The weights let a backlog build up between the actions that wipe it.
var modelActions = []struct {
	name   string
	weight int
	run    func(*model, *rapid.T)
}{
	{"declare", 3, (*model).declare},
	{"delete", 1, (*model).delete},
	{"purge", 1, (*model).purge},
	{"publish", 8, (*model).publish},
	{"commit", 5, (*model).commit},
	{"commit a mistake", 2, (*model).commitMistake},
	{"submit", 3, (*model).submit},
	{"churn", 3, (*model).churn},
	{"take", 8, (*model).take},
	{"give back", 6, (*model).giveBack},
	{"close a cursor", 2, (*model).closeCursor},
	{"ack", 6, (*model).ack},
	{"get", 3, (*model).get},
	{"browse", 2, func(m *model, t *rapid.T) { m.drawQueue(t).checkContents(t) }},
	{"collect", 3, func(m *model, t *rapid.T) { require.NoError(t, errorOf(m.engine.Collect(t.Context()))) }},
	{"step", 4, func(m *model, t *rapid.T) { require.NoError(t, errorOf(mstore.Step(m.engine))) }},
	{"sync", 1, (*model).sync},
	{"reopen", 1, (*model).reopen},
	{"reopen without the index", 1, (*model).reopenWithoutIndex},
	{"restart after a kill", 1, (*model).kill},
	{"restart after a power cut", 1, (*model).powerCut},
}

func (m *model) drawQueue(t *rapid.T) *modelQueue {
	if len(m.queues) == 0 {
		t.Skip("no queue")
	}
	return m.queues[rapid.SampledFrom(m.names()).Draw(t, "queue")]
}

var (
	modelNoise  = noise(2 * smallFile)
	modelSizes  = rapid.OneOf(rapid.IntRange(0, 300), rapid.IntRange(1<<10, 8<<10), rapid.IntRange(8<<10, 20<<10), rapid.IntRange(smallFile-300, smallFile+8<<10))
	modelHeader = rapid.Custom(func(t *rapid.T) mstore.Header {
		return mstore.Header{Key: rapid.StringN(0, 2, -1).Draw(t, "key"), Value: rapid.StringN(0, 20, -1).Draw(t, "value")}
	})
)

func (m *model) body(size int, compressible bool) []byte {
	m.serial++
	body := make([]byte, size)
	if !compressible {
		copy(body, modelNoise[m.serial%1024:])
	}
	copy(body, fmt.Sprintf("%d.", m.serial))
	return body
}

func (m *model) drawMessage(t *rapid.T) mstore.Message {
	return mstore.Message{
		Body:    m.body(modelSizes.Draw(t, "size"), rapid.Bool().Draw(t, "compressible")),
		Headers: rapid.SliceOfN(modelHeader, 0, 3).Draw(t, "headers"),
	}
}

// drawAbsent returns an id that was removed, or has not been given out.
func (q *modelQueue) drawAbsent(t *rapid.T) mstore.ID {
	absent := slices.DeleteFunc(append([]mstore.ID{0, q.lastID + 1, 1<<64 - 1}, q.removed...), func(id mstore.ID) bool { return q.find(id) != nil })
	return rapid.SampledFrom(absent).Draw(t, "absent")
}

// drawIDs returns ids of any kind, which may repeat.
func (q *modelQueue) drawIDs(t *rapid.T, likely []mstore.ID) []mstore.ID {
	ids := drawSome(t, likely)
	if rapid.IntRange(0, 2).Draw(t, "stray") == 1 {
		ids = append(ids, rapid.SampledFrom(append(q.ids(), q.drawAbsent(t))).Draw(t, "id"))
	}
	return ids
}

func drawSome(t *rapid.T, ids []mstore.ID) []mstore.ID {
	if len(ids) == 0 {
		return nil
	}
	return rapid.SliceOfN(rapid.SampledFrom(ids), 1, 4).Draw(t, "ids")
}

func (m *model) declare(t *rapid.T) {
	name := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name")
	options := mstore.QueueOptions{Attributes: rapid.SampledFrom([]map[string]string{nil, {"k": "v"}}).Draw(t, "attributes")}
	handle, err := m.engine.DeclareQueue(name, &options)
	switch q := m.queues[name]; {
	case q == nil:
		require.NoError(t, err)
		m.queues[name] = &modelQueue{name: name, options: options}
		m.queues[name].attach(handle)
	case maps.Equal(q.options.Attributes, options.Attributes):
		require.NoError(t, err)
		require.Same(t, q.handle, handle)
	default:
		require.ErrorIs(t, err, mstore.ErrConflict)
	}
}

func (m *model) delete(t *rapid.T) {
	q := m.drawQueue(t)
	require.NoError(t, q.handle.Delete(t.Context()))
	require.ErrorIs(t, errorOf(q.handle.Publish(t.Context(), mstore.Message{})), mstore.ErrNotFound)
	delete(m.queues, q.name)
}

func (m *model) purge(t *rapid.T) {
	q := m.drawQueue(t)
	n, err := q.handle.Purge(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, len(q.pending), n)
	q.remove(q.ids()...)
}

func (m *model) publish(t *rapid.T) {
	q, content := m.drawQueue(t), m.drawMessage(t)
	id, err := q.handle.Publish(t.Context(), content)
	require.NoError(t, err)
	q.add(t, id, content)
}

// churn leaves a few messages in files that are mostly dead, which gives
// compaction something to copy.
func (m *model) churn(t *rapid.T) {
	q, random := m.drawQueue(t), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	var dead []mstore.ID
	for range 30 {
		content := mstore.Message{Body: m.body(random.IntN(8<<10), false)}
		id, err := q.handle.Publish(t.Context(), content)
		require.NoError(t, err)
		q.add(t, id, content)
		if random.IntN(8) > 0 {
			dead = append(dead, id)
		}
	}
	m.ackIDs(t, q, dead)
}

func (m *model) take(t *rapid.T) {
	q := m.drawQueue(t)
	c := q.cursors[rapid.IntRange(0, len(q.cursors)-1).Draw(t, "cursor")]
	for range rapid.IntRange(1, 6).Draw(t, "count") {
		d, ok, err := c.TryNext()
		require.NoError(t, err)
		ready := q.heldBy(nil)
		require.Equal(t, len(ready) > 0, ok)
		if ok {
			ready[0].check(t, d)
			ready[0].holder, ready[0].handedOut = c, true
		}
	}
}

func (m *model) giveBack(t *rapid.T) {
	q := m.drawQueue(t)
	c := q.cursors[rapid.IntRange(0, len(q.cursors)-1).Draw(t, "cursor")]
	var held []mstore.ID
	for _, p := range q.heldBy(c) {
		held = append(held, p.id)
	}
	ids, call, count := q.drawIDs(t, held), c.Requeue, 1
	if rapid.Bool().Draw(t, "release") {
		call, count = c.Release, 0
	}
	err := call(ids...)
	if slices.ContainsFunc(ids, func(id mstore.ID) bool { return q.find(id) != nil && !slices.Contains(held, id) }) {
		require.ErrorIs(t, err, mstore.ErrConflict)
		return
	}
	require.NoError(t, err)
	for _, p := range q.heldBy(c) {
		if slices.Contains(ids, p.id) {
			p.holder, p.requeues, m.lazy = nil, p.requeues+count, m.lazy || count > 0
		}
	}
}

func (m *model) closeCursor(t *rapid.T) {
	q := m.drawQueue(t)
	c := &q.cursors[rapid.IntRange(0, len(q.cursors)-1).Draw(t, "cursor")]
	require.NoError(t, (*c).Close())
	for _, p := range q.heldBy(*c) {
		p.holder = nil
	}
	*c = q.handle.Cursor()
}

func (m *model) ack(t *rapid.T) {
	q := m.drawQueue(t)
	m.ackIDs(t, q, q.drawIDs(t, q.ids()))
}

func (m *model) ackIDs(t *rapid.T, q *modelQueue, ids []mstore.ID) {
	require.NoError(t, q.handle.Ack(ids...))
	q.remove(ids...)
	m.lazy = true
}

func (m *model) get(t *rapid.T) {
	q := m.drawQueue(t)
	for _, id := range q.drawIDs(t, q.ids()) {
		d, err := q.handle.Get(id)
		if p := q.find(id); p == nil {
			require.ErrorIs(t, err, mstore.ErrNotFound)
		} else {
			require.NoError(t, err)
			p.check(t, d)
		}
	}
}

func (m *model) sync(t *rapid.T) {
	require.NoError(t, m.engine.Sync(t.Context()))
	m.lazy = false
}

func (m *model) reopen(t *rapid.T) {
	require.NoError(t, m.engine.Close())
	m.restart(t, false)
}

func (m *model) reopenWithoutIndex(t *rapid.T) {
	require.NoError(t, m.engine.Close())
	if index := layout.Index(simStore); slices.Contains(m.disk.Files(), index) {
		require.NoError(t, m.disk.Remove(index))
	}
	m.restart(t, false)
}

// The crashes sync first only if the engine has not promised all that the
// model holds, so that a confirmation that came too early shows.

func (m *model) kill(t *rapid.T) {
	if m.lazy {
		m.sync(t)
	}
	m.crash(t, m.disk.Kill())
}

func (m *model) powerCut(t *rapid.T) {
	seed := rapid.Uint64().Draw(t, "seed")
	if m.lazy || m.options.Store.Sync != mstore.SyncAlways {
		m.sync(t)
	}
	m.crash(t, m.disk.PowerCut(seed))
}

func (m *model) crash(t *rapid.T, image *simfs.FS) {
	m.discard()
	m.disk = image
	m.restart(t, true)
}

func (m *model) commit(t *rapid.T) {
	b := m.drawBatch(t, m.engine.NewBatch())
	require.NoError(t, b.Commit(t.Context()))
	b.apply(t, m, func(q *modelQueue) (ids []mstore.ID) {
		if len(b.adds[q]) == 0 {
			return nil
		}
		for d, err := range q.handle.Browse() { // Commit does not tell
			require.NoError(t, err)
			if q.find(d.ID) == nil {
				ids = append(ids, d.ID)
			}
		}
		return ids
	})
}

func (m *model) commitMistake(t *rapid.T) {
	q, b := m.drawQueue(t), m.drawBatch(t, m.engine.NewBatch())
	if rapid.Bool().Draw(t, "invalid") {
		b.Publish(mstore.Message{})
		require.ErrorIs(t, b.Commit(t.Context()), mstore.ErrInvalid)
	} else {
		b.Ack(q.handle, q.drawAbsent(t))
		require.ErrorIs(t, b.Commit(t.Context()), mstore.ErrConflict)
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
		receipt, err := b.Submit(t.Context())
		require.NoError(t, err)
		b.apply(t, m, func(q *modelQueue) []mstore.ID { return receipt.IDs(q.handle) })
		receipts = append(receipts, receipt)
	}
	for _, receipt := range receipts {
		require.NoError(t, receipt.Wait(t.Context()))
	}
}
