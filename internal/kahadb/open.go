package kahadb

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/ketedb/kete/internal/kahadb/openwire"
)

// Options configures Open and Verify. Nil is the defaults.
type Options struct {
	// Progress is told the journal bytes read so far, and their total.
	Progress func(done, total int64)
}

// Is reports whether dir looks like a KahaDB or mKahaDB directory.
func Is(dir string) bool { return false }

// Open reads the whole journal. Damage is no error: see Store.Damage. A
// directory that a broker has locked is refused with fault.ErrLocked.
func Open(ctx context.Context, dir string, opts *Options) (*Directory, error) {
	return nil, errors.ErrUnsupported
}

// Verify is Open, and also decodes and inflates every pending message.
func Verify(ctx context.Context, dir string, opts *Options) (*Directory, error) {
	return nil, errors.ErrUnsupported
}

// Sound reports whether there is no damage, other than a torn last write.
func (d *Directory) Sound() bool { return true }

// Kind is the type of a record: "add", "ack", "update", "prepare", "commit",
// "rollback", "subscribe", "unsubscribe", "remove-destination", "trace",
// "producer-audit", "ack-map", "compaction", "scheduler", "unknown" or "damage".
type Kind string

// Kinds lists every Kind.
func Kinds() []Kind { return nil }

// Record is a journal record, or a stretch of damage.
type Record struct {
	Store        string
	File         int
	Offset, Size int64
	Kind         Kind
	// Address has the subscription, where the record names one.
	Address     Address
	MessageID   string
	Transaction string    // an XID, or "local:CONNECTION:COUNTER"
	Time        time.Time // of a message
	Pending     bool      // a queue, a subscription or a prepared transaction still has this message
	Text        string    // of a trace; the reason for damage
}

// Message decodes the message of an add or an update. Call it, and use the
// result, before the iterator moves on.
func (r *Record) Message() (*openwire.Message, error) { return nil, errors.ErrUnsupported }

// Records yields the records of every store in order. It goes on past damage,
// and ends after an error. A record is valid until the next.
func (d *Directory) Records(ctx context.Context) iter.Seq2[*Record, error] { return nil }

// Records is Directory.Records for one store.
func (s *Store) Records(ctx context.Context) iter.Seq2[*Record, error] { return nil }
