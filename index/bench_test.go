package index

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const benchEntries = 1 << 20

func putRun(x *Index, queues, count uint64) {
	for i := range count {
		x.Put(i%queues, entryOf(i/queues))
	}
}

func committedRun(b *testing.B, path string) *Index {
	x := New(path, nil)
	putRun(x, 1, benchEntries)
	x.Freeze(allPending)
	require.NoError(b, x.Commit(1, nil))
	return x
}

func BenchmarkPut(b *testing.B) {
	x := New(tempPath(b), nil)
	defer x.Close()
	b.ReportAllocs()
	for id := uint64(0); b.Loop(); id++ {
		x.Put(1, entryOf(id))
		if id%(1<<16) == 0 {
			x.Drop(1)
		}
	}
}

// The file is far larger than the cache, so decoding is included.
func BenchmarkGet(b *testing.B) {
	x := committedRun(b, tempPath(b))
	defer x.Close()
	b.ReportAllocs()
	for id := uint64(0); b.Loop(); id++ {
		if _, err := x.Get(0, id%benchEntries); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkCommit(b *testing.B) {
	for name, queues := range map[string]uint64{"one queue": 1, "a queue an entry": 100_000} {
		b.Run(name, func(b *testing.B) {
			const count = 100_000
			path := tempPath(b)
			var size, tail int64
			for b.Loop() {
				b.StopTimer()
				x := New(path, nil)
				putRun(x, queues, count)
				tail = x.TailBytes()
				b.StartTimer()
				x.Freeze(allPending)
				require.NoError(b, x.Commit(1, nil))
				size = x.Size()
				require.NoError(b, x.Close())
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/count, "ns/entry")
			b.ReportMetric(float64(size)/count, "file-B/entry")
			b.ReportMetric(float64(tail)/count, "tail-B/entry")
		})
	}
}

func BenchmarkOpenAMillion(b *testing.B) {
	path := tempPath(b)
	require.NoError(b, committedRun(b, path).Close())
	for b.Loop() {
		x, err := Open(path, nil)
		require.NoError(b, err)
		require.NoError(b, x.Close())
	}
}
