package mstore_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/journal"
	"github.com/ketedb/kete/mstore"
)

// diskRun passes 2 GiB of 1 KiB messages through a store with default
// options, and watches the size of its whole directory.
type diskRun struct {
	*testing.B
	dir    string
	engine *mstore.Engine
	queue  *mstore.Queue
	random *rand.Rand
	excess float64 // the most that the disk was above 1.5 x live, in files
}

const (
	diskMessages = 2 << 20
	diskBody     = 1024
	diskRound    = 4096
)

var diskMessage = mstore.Message{Body: noise(diskBody)}

func (r *diskRun) publish(n int) []mstore.ID {
	var ids []mstore.ID
	batch := r.engine.NewBatch()
	for i := range n {
		if batch.Publish(diskMessage, r.queue); i%256 == 255 {
			receipt, err := batch.Submit(r.Context())
			require.NoError(r, err)
			ids = append(ids, receipt.IDs(r.queue)...)
		}
	}
	r.watch()
	return ids
}

func (r *diskRun) ack(ids []mstore.ID) {
	for len(ids) > 0 {
		n := min(len(ids), diskRound)
		for _, id := range ids[:n] {
			require.NoError(r, r.queue.Ack(id))
		}
		ids = ids[n:]
		r.watch()
	}
}

// over returns the bytes on disk beyond 1.5 times the pending bodies.
func (r *diskRun) over() float64 {
	return float64(treeBytes(r.dir)) - 1.5*float64(r.queue.Len()*diskBody)
}

func (r *diskRun) watch() { r.excess = max(r.excess, r.over()/journal.DefaultFileSize) }

func (r *diskRun) shuffle(ids []mstore.ID) []mstore.ID {
	r.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids
}

// keepOneIn acknowledges the others as they come.
func keepOneIn(n int) func(*diskRun) {
	return func(r *diskRun) {
		for range diskMessages / diskRound {
			var gone []mstore.ID
			for _, id := range r.publish(diskRound) {
				if r.random.IntN(n) != 0 {
					gone = append(gone, id)
				}
			}
			r.ack(r.shuffle(gone))
		}
	}
}

// randomAcks keeps a backlog of 512 MiB, in which any message may be next.
func randomAcks(r *diskRun) {
	const backlog = diskMessages / 4
	var pending []mstore.ID
	for range diskMessages / diskRound {
		pending = append(pending, r.publish(diskRound)...)
		var gone []mstore.ID
		for len(pending) > backlog {
			i, last := r.random.IntN(len(pending)), len(pending)-1
			gone, pending[i] = append(gone, pending[i]), pending[last]
			pending = pending[:last]
		}
		r.ack(gone)
	}
}

// backlog publishes everything first, and then acknowledges what pick returns.
func backlog(pick func(*diskRun, []mstore.ID) []mstore.ID) func(*diskRun) {
	return func(r *diskRun) { r.ack(pick(r, r.publish(diskMessages))) }
}

func BenchmarkDisk(b *testing.B) {
	for _, load := range []struct {
		name string
		run  func(*diskRun)
	}{
		{"keep-1-in-1000", keepOneIn(1000)},
		{"keep-half", keepOneIn(2)},
		{"random-acks", randomAcks},
		{"backlog-in-order", backlog(func(_ *diskRun, ids []mstore.ID) []mstore.ID { return ids })},
		{"backlog-random-half", backlog(func(r *diskRun, ids []mstore.ID) []mstore.ID { return r.shuffle(ids)[:len(ids)/2] })},
		{"backlog-random-all", backlog((*diskRun).shuffle)},
	} {
		b.Run(load.name, func(b *testing.B) {
			for b.Loop() {
				r := &diskRun{B: b, dir: b.TempDir(), random: rand.New(rand.NewPCG(1, 2))}
				r.engine, r.queue = benchQueue(b, r.dir, nil)
				load.run(r)
				_, err := r.engine.Collect(b.Context())
				require.NoError(b, err)
				b.ReportMetric(r.excess, "files-over-under-load")
				b.ReportMetric(r.over()/(1<<20), "MiB-over-at-rest")
				b.ReportMetric(float64(r.engine.Stats().Stores[0].BytesCopied)/(diskMessages*diskBody), "copied/published")
			}
		})
	}
}
