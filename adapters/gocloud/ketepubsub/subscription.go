package ketepubsub

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/batcher"
	"gocloud.dev/pubsub/driver"

	"github.com/ketedb/kete/mstore"
)

// OpenSubscription returns a Subscription that consumes q, which is a queue or
// a topic's subscription. Several on one q share its messages. Shutdown gives
// back what is not acknowledged, and leaves the engine open.
func OpenSubscription(q *mstore.Queue) *pubsub.Subscription {
	return newSubscription(q, nil, slog.Default()).portable()
}

const (
	// receiveWait is the longest that pubsub lets a driver block.
	receiveWait = time.Second
	// receiveBytes ends a batch early: pubsub asks for thousands of messages
	// at a time, whatever their size.
	receiveBytes = 4 << 20
)

type subscription struct {
	classifier
	queue  *mstore.Queue
	cursor *mstore.Cursor
	lease  *lease // nil if the engine is the caller's
	log    *slog.Logger
}

func newSubscription(q *mstore.Queue, l *lease, log *slog.Logger) *subscription {
	return &subscription{queue: q, cursor: q.Cursor(), lease: l, log: log}
}

func (s *subscription) portable() *pubsub.Subscription {
	// One receiver keeps the queue's order.
	return pubsub.NewSubscription(s, &batcher.Options{MaxHandlers: 1}, nil)
}

func (s *subscription) ReceiveBatch(ctx context.Context, maxMessages int) ([]*driver.Message, error) {
	wait, cancel := context.WithTimeout(ctx, receiveWait)
	defer cancel()
	var batch []*driver.Message
	for size := 0; len(batch) < maxMessages && size < receiveBytes; {
		d, ok, err := s.cursor.TryNext()
		if err == nil && !ok {
			if len(batch) > 0 {
				break
			}
			d, err = s.cursor.Next(wait)
		}
		var damage *mstore.DamageError
		switch {
		case err == nil:
			batch = append(batch, fromStored(d))
			size += len(d.Body)
			for _, h := range d.Headers {
				size += len(h.Key) + len(h.Value)
			}
		case errors.As(err, &damage):
			// An error would end the Subscription, and each later one at the same place.
			s.log.Error("skipped a damaged message, which stays pending", "error", err)
		case len(batch) > 0:
			return batch, nil // an error that lasts is met by the next call
		case errors.Is(err, context.DeadlineExceeded):
			return nil, ctx.Err()
		default:
			return nil, err
		}
	}
	return batch, nil
}

func (s *subscription) SendAcks(_ context.Context, acks []driver.AckID) error {
	return s.queue.Ack(storedIDs(acks)...)
}

func (*subscription) CanNack() bool { return true }

func (s *subscription) SendNacks(_ context.Context, nacks []driver.AckID) error {
	ids := storedIDs(nacks)
	if err := s.cursor.Requeue(ids...); !errors.Is(err, mstore.ErrConflict) {
		return err
	}
	// One that the cursor no longer holds must not keep the others from going back.
	for _, id := range ids {
		if err := s.cursor.Requeue(id); err != nil && !errors.Is(err, mstore.ErrConflict) {
			return err
		}
	}
	return nil
}

func (s *subscription) As(target any) bool { return assign(target, s.queue) || s.lease.as(target) }

func (s *subscription) Close() error { return errors.Join(s.cursor.Close(), s.lease.release()) }
