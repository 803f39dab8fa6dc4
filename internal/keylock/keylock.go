// Package keylock has a lock for each key, which takes memory only while held.
package keylock

import (
	"context"
	"sync"
)

// Locks is a set of locks. The zero value is ready for use.
type Locks[K comparable] struct {
	mu   sync.Mutex
	held map[K]chan struct{}
}

// Lock waits for a key's lock, or for ctx.
func (l *Locks[K]) Lock(ctx context.Context, key K) error {
	for ctx.Err() == nil {
		l.mu.Lock()
		released := l.held[key]
		if released == nil {
			if l.held == nil {
				l.held = map[K]chan struct{}{}
			}
			l.held[key] = make(chan struct{})
			l.mu.Unlock()
			return nil
		}
		l.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Unlock releases a key's lock.
func (l *Locks[K]) Unlock(key K) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.held[key])
	delete(l.held, key)
}
