// Package replica joins an engine to a replicated log. It is how package mirror
// reaches into mstore without mstore exporting anything for it.
//
// The leader resolves each change: it checks all that can refuse, and picks the
// ids and the time. Applying an entry then never refuses, and applying a run of
// entries again, in order, leads to the same state. So an engine need only note
// now and then how far it has got.
package replica

import (
	"context"
	"io"
)

// Log is what an engine needs of a replicated log.
type Log interface {
	// Leading returns nil if this engine may take writes and claims, and else
	// the error to give. Once it has stopped being nil, it never is again: a
	// term ends with its engine, along with all that was transient or claimed.
	Leading() error
	// Append adds an entry behind those of earlier calls. The result waits
	// until Machine.Apply has returned for it. If that fails, the entry may or
	// may not count, and the term has ended.
	Append(entry []byte) (wait func() error)
}

// Committed is an entry that a majority has.
type Committed struct {
	Index uint64
	Data  []byte
}

// Machine is an engine as its log sees it. It is safe for concurrent use.
type Machine interface {
	// Apply takes entries in order, and skips those up to Applied. After an
	// error the engine must be closed.
	Apply(entries []Committed) error
	// Applied returns the index of the last entry. After a crash it may go back
	// as far as the last Save.
	Applied() uint64
	// Save makes all that was applied durable, and returns Applied.
	Save() (uint64, error)
	// Lead follows the last entry of earlier terms, and precedes Log.Leading's nil.
	Lead()
	// Export is the engine's. What imports it starts at the Applied of the cut.
	Export(ctx context.Context, w io.Writer, batchSize int, progress func(Progress)) error
}

// Progress is mstore.TransferProgress.
type Progress struct{ Messages, TotalMessages, Bytes, TotalBytes int64 }

// Attach makes a newly opened *mstore.Engine follow a log. Package mstore sets it.
var Attach func(engine io.Closer, log Log) (Machine, error)
