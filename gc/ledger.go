// Package gc decides which journal files can go. A Ledger counts what pending
// messages hold in each file, and Decide turns that into a Plan. Neither does
// any I/O.
package gc

// Usage is what pending messages hold. A record for several queues counts as
// a message in each, and they share its bytes.
type Usage struct {
	Messages int64
	Bytes    int64
}

// Ledger keeps the Usage of each file. The zero value is empty. It is not safe
// for concurrent use.
type Ledger struct {
	files map[uint32]*Usage
	total Usage

	// Most changes are to the file of the change before.
	recent       *Usage
	recentNumber uint32
}

// Add changes a file's usage, and reports whether that left it unused.
func (l *Ledger) Add(file uint32, change Usage) (emptied bool) {
	if l.recent == nil || l.recentNumber != file {
		l.recent, l.recentNumber = l.files[file], file
	}
	if l.recent == nil {
		if l.files == nil {
			l.files = map[uint32]*Usage{}
		}
		l.recent = &Usage{}
		l.files[file] = l.recent
	}
	l.recent.Messages += change.Messages
	l.recent.Bytes += change.Bytes
	l.total.Messages += change.Messages
	l.total.Bytes += change.Bytes
	if l.recent.Messages != 0 {
		return false
	}
	delete(l.files, file)
	l.recent = nil
	return true
}

// File returns the usage of one file.
func (l *Ledger) File(number uint32) Usage {
	if u := l.files[number]; u != nil {
		return *u
	}
	return Usage{}
}

// Total returns the usage of all files.
func (l *Ledger) Total() Usage { return l.total }

// Report tells what collection has done.
type Report struct {
	FilesRemoved   int   `json:"files_removed"`   // deleted, archived or kept for reuse
	FilesCompacted int   `json:"files_compacted"` // emptied by copying their live records
	BytesFreed     int64 `json:"bytes_freed"`     // the size of the removed files, and what index files shrank by
	BytesCopied    int64 `json:"bytes_copied"`
}

// Plus returns the sum of two reports.
func (r Report) Plus(other Report) Report {
	return Report{
		FilesRemoved:   r.FilesRemoved + other.FilesRemoved,
		FilesCompacted: r.FilesCompacted + other.FilesCompacted,
		BytesFreed:     r.BytesFreed + other.BytesFreed,
		BytesCopied:    r.BytesCopied + other.BytesCopied,
	}
}
