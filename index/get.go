package index

import (
	"go.etcd.io/bbolt"

	"github.com/ketedb/kete/internal/fault"
)

// view is one segment in every layer. Keeping the last one spares a
// sequential reader all map lookups.
type view struct {
	key          key
	valid        bool
	dropped      bool // what the file has is void
	tail, frozen *change
	stored       *cached
}

// Get returns the entry of a pending id. An absent entry is damage, like one
// that fails its check: the error matches mstore.ErrDamaged.
func (x *Index) Get(queue, id uint64) (Entry, error) {
	k := segmentOf(queue, id)
	x.mu.Lock()
	if !x.read.valid || x.read.key != k {
		x.read = x.viewOf(k)
	}
	found, settled := x.findInMemory(id)
	if found != nil {
		e := *found
		x.mu.Unlock()
		return e, nil
	}
	commits, closed := x.commits, x.closed
	x.mu.Unlock()

	if closed {
		return Entry{}, x.file.explain(fault.ErrClosed)
	}
	if !settled {
		entries, err := x.load(k, commits)
		if err != nil {
			return Entry{}, err
		}
		if e := find(entries, id); e != nil {
			return *e, nil
		}
	}
	return Entry{}, x.absent("entry", queue, id)
}

func (x *Index) viewOf(k key) view {
	v := view{key: k, valid: true, tail: x.tail.changes[k], dropped: x.tail.dropped[k.queue]}
	if !v.dropped {
		v.frozen, v.dropped = x.frozen.changes[k], x.frozen.dropped[k.queue]
	}
	return v
}

// findInMemory looks through x.read. Unless settled, the file must be asked.
func (x *Index) findInMemory(id uint64) (e *Entry, settled bool) {
	v := &x.read
	if v.tail != nil {
		e = find(v.tail.entries, id)
	}
	if e == nil && v.frozen != nil {
		e = find(v.frozen.entries, id)
	}
	if e != nil || v.dropped {
		return e, true
	}
	entries := v.stored.load()
	if entries == nil {
		v.stored = x.shelf.get(v.key)
		entries = v.stored.load()
	}
	return find(entries, id), entries != nil
}

// load reads a segment from the file, and caches it unless a Commit has ended
// since the caller counted them.
func (x *Index) load(k key, commits uint64) (entries []Entry, err error) {
	err = x.file.view(func(tx *bbolt.Tx) error {
		entries, err = getSegment(tx.Bucket(segmentsBucket), k, nil)
		return err
	})
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.commits == commits {
		x.shelf.add(k, entries)
	}
	return entries, nil
}
