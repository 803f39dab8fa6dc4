package spool

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ketedb/kete/internal/bytesize"
	"github.com/ketedb/kete/internal/fault"
	"github.com/ketedb/kete/internal/handle"
	"github.com/ketedb/kete/internal/vfs"
	"github.com/ketedb/kete/journal"
)

func (s *Spool) pageMemory() int64 {
	m := s.options.Memory
	return m - m/memoryPerTail - m/memoryPerCache
}

// trim brings the memory within its budget, with room for more bytes.
func (s *Spool) trim(more int64) error {
	for len(s.resident) > 0 && s.stats.MemoryBytes+more > s.pageMemory() {
		switch p := s.resident[0]; {
		case p.messages == 0:
			s.discard(p)
		case 2*p.live < p.size && len(s.resident) > 1 && s.compact(p):
		default:
			if err := s.pageOut(p); err != nil {
				return err
			}
		}
	}
	if !s.indexBehind && s.index.TailBytes() <= s.options.Memory/memoryPerTail {
		return nil
	}
	if err := s.admit(0); err != nil {
		return err
	}
	s.index.Freeze(func(queue, first uint64) uint64 {
		if q := s.queues[queue]; q != nil {
			return q.ids.Word(first)
		}
		return 0
	})
	err := s.index.Commit(0, nil)
	s.indexBehind = err != nil
	return err
}

func (s *Spool) admit(bytes int64) error {
	o := &s.options
	if o.MaxBytes > 0 && s.stats.DiskBytes+bytes > o.MaxBytes {
		return fmt.Errorf("%w for transient messages: memory is full, and so is the scratch limit of %s", fault.ErrFull, bytesize.Format(o.MaxBytes))
	}
	if err := o.Admit(); err != nil {
		return err
	}
	if _, err := o.FS.Stat(o.Dir); err != nil {
		return o.FS.Mkdir(o.Dir)
	}
	return nil
}

func (s *Spool) pageOut(p *page) error {
	if err := s.admit(p.size); err != nil {
		return err
	}
	fsys, path := s.options.FS, s.path(p)
	f, err := fsys.Create(path)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(p.data, 0)
	if err = errors.Join(err, f.Close()); err != nil {
		_ = fsys.Remove(path) // Clear tries again
		return err
	}
	s.leaveMemory(p)
	p.file = handle.New(s.options.Handles, func() (vfs.File, error) { return fsys.Open(path, false) })
	s.stats.DiskBytes += p.size
	s.stats.BytesPaged += p.size
	s.diskLive += p.live
	return nil
}

// tidy follows a removal from q. It keeps the pages on disk at least half
// live, but for a few, so that a slow consumer pins none.
func (s *Spool) tidy(q *Queue) {
	const slackPages = 4
	if q.ids.Len() == 0 {
		delete(s.queues, q.number)
	}
	if len(s.queues) == 0 && (s.index.Size() > 0 || s.index.TailBytes() > s.options.Memory/memoryPerTail/2) {
		_ = s.index.Close() // it holds nothing
		_ = vfs.RemoveIfPresent(s.options.FS, filepath.Join(s.options.Dir, indexName))
		s.index, s.indexBehind = s.newIndex(), false
	}
	for s.stats.DiskBytes > 2*s.diskLive+slackPages*int64(s.pageSize) {
		var sparsest *page
		for _, p := range s.pages {
			if p.file != nil && (sparsest == nil || p.live*sparsest.size < sparsest.live*p.size) {
				sparsest = p
			}
		}
		if !s.compact(sparsest) {
			s.diskLive += sparsest.size - sparsest.live // so that a damaged page is not tried again
			sparsest.live = sparsest.size
		}
		if s.trim(0) != nil {
			return
		}
	}
}

// compact appends a page's live records anew, and reports whether it is gone.
func (s *Spool) compact(p *page) bool {
	data, err := p.load(0, p.size)
	for offset := 0; err == nil && p.messages > 0 && offset+recordPrefix <= len(data); {
		at := journal.Location{File: p.number, Offset: uint32(offset), Size: le.Uint32(data[offset+4:])}
		if int(at.Size) > len(data)-offset {
			break
		}
		m, named, ok := parse(data[offset:offset+int(at.Size)], at)
		if !ok {
			break
		}
		var targets []Target
		for _, t := range named {
			if q := s.queues[t.Queue]; q != nil {
				if e, err := s.entry(q, t.ID); err == nil && e.At == at {
					targets, m.Expires = append(targets, Target{q, t.ID}), e.Expires
					s.account(q, p, e, -1)
				}
			}
		}
		if len(targets) > 0 {
			s.place(&m, targets)
		}
		offset += int(at.Size)
	}
	if p.messages == 0 {
		s.discard(p)
	}
	return p.messages == 0
}
