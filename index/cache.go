package index

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// cachedBytes estimates what a cached segment takes beside its entries.
const cachedBytes = 176

// Cache keeps the decoded segments that its indexes used most recently, and
// sums the memory of their tails. It is safe for concurrent use.
//
// Embedded bodies are left to the operating system's cache: most are read once.
type Cache struct {
	limit     int64
	tailBytes atomic.Int64

	mu    sync.Mutex // also guards every shelf
	bytes int64
	order list.List // of *cached, the most recent first
}

// NewCache returns a cache of the given size. However small that is, it keeps
// one segment.
func NewCache(bytes int64) *Cache { return &Cache{limit: bytes} }

// TailBytes returns the sum of Index.TailBytes over the open indexes.
func (c *Cache) TailBytes() int64 { return c.tailBytes.Load() }

// shelf is one index's part of a Cache.
type shelf struct {
	cache    *Cache
	segments map[key]*cached
}

type cached struct {
	shelf *shelf
	key   key
	place *list.Element
	// Eviction clears entries, so that an idle index's view pins no memory.
	entries atomic.Pointer[[]Entry]
}

// load returns the entries, or nil if s is nil or was evicted.
func (s *cached) load() []Entry {
	if s != nil {
		if entries := s.entries.Load(); entries != nil {
			return *entries
		}
	}
	return nil
}

func (s *cached) bytes() int64 { return cachedBytes + entryBytes*int64(cap(s.load())) }

func (sh *shelf) get(k key) *cached {
	sh.cache.mu.Lock()
	defer sh.cache.mu.Unlock()
	s := sh.segments[k]
	if s != nil {
		sh.cache.order.MoveToFront(s.place)
	}
	return s
}

func (sh *shelf) add(k key, entries []Entry) {
	c := sh.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if sh.segments[k] != nil {
		return
	}
	if sh.segments == nil {
		sh.segments = map[key]*cached{}
	}
	s := &cached{shelf: sh, key: k}
	s.entries.Store(&entries)
	s.place = c.order.PushFront(s)
	sh.segments[k] = s
	c.bytes += s.bytes()
	for c.bytes > c.limit && c.order.Len() > 1 {
		c.evict(c.order.Back().Value.(*cached))
	}
}

func (sh *shelf) remove(keys []key) {
	sh.cache.mu.Lock()
	defer sh.cache.mu.Unlock()
	for _, k := range keys {
		if s := sh.segments[k]; s != nil {
			sh.cache.evict(s)
		}
	}
}

func (sh *shelf) clear() {
	sh.cache.mu.Lock()
	defer sh.cache.mu.Unlock()
	for _, s := range sh.segments {
		sh.cache.evict(s)
	}
}

func (c *Cache) evict(s *cached) {
	c.bytes -= s.bytes()
	c.order.Remove(s.place)
	delete(s.shelf.segments, s.key)
	s.entries.Store(nil)
}
