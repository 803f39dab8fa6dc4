package ketepubsub

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"gocloud.dev/pubsub/driver"
	"gocloud.dev/pubsub/drivertest"

	"github.com/ketedb/kete/mstore"
)

type harness struct {
	t      *testing.T
	engine *mstore.Engine
	queues bool // send straight to a queue
	made   int
}

func (h *harness) name() string {
	h.made++
	return string(rune('a' + h.made))
}

func (h *harness) CreateTopic(context.Context, string) (driver.Topic, func(), error) {
	if h.queues {
		q, err := h.engine.DeclareQueue(h.name(), nil)
		return &topic{queue: q}, func() {}, err
	}
	t, err := h.engine.DeclareTopic(h.name(), nil)
	return &topic{topic: t}, func() {}, err
}

func (h *harness) CreateSubscription(_ context.Context, dt driver.Topic, _ string) (_ driver.Subscription, _ func(), err error) {
	q := dt.(*topic).queue
	if q == nil {
		if q, err = dt.(*topic).topic.Subscribe(h.name(), nil); err != nil {
			return nil, nil, err
		}
	}
	return newSubscription(q, nil, slog.Default()), func() {}, nil
}

func (h *harness) MakeNonexistentTopic(ctx context.Context) (driver.Topic, error) {
	dt, _, err := h.CreateTopic(ctx, "")
	if err != nil {
		return nil, err
	}
	if h.queues {
		return dt, dt.(*topic).queue.Delete(ctx)
	}
	return dt, dt.(*topic).topic.Delete(ctx)
}

func (h *harness) MakeNonexistentSubscription(ctx context.Context) (driver.Subscription, func(), error) {
	q, err := h.engine.DeclareQueue(h.name(), nil)
	if err != nil {
		return nil, nil, err
	}
	err = q.Delete(ctx)
	return newSubscription(q, nil, slog.Default()), func() {}, err
}

func (h *harness) Close()                              { assert.NoError(h.t, h.engine.Close()) }
func (*harness) MaxBatchSizes() (int, int)             { return 1, 0 }
func (h *harness) SupportsMultipleSubscriptions() bool { return !h.queues }

func TestConformance(t *testing.T) {
	for name, queues := range map[string]bool{"topic": false, "queue": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			drivertest.RunConformanceTests(t, func(_ context.Context, t *testing.T) (drivertest.Harness, error) {
				e, err := mstore.Open(t.TempDir(), &mstore.Options{Store: mstore.StoreOptions{FileSize: 64 << 10}})
				return &harness{t: t, engine: e, queues: queues}, err
			}, nil)
		})
	}
}

func TestErrorsThatWrapSeveralGetTheOuterCode(t *testing.T) {
	var c classifier
	assert.Equal(t, "Unknown", c.ErrorCode(errors.Join(mstore.ErrFull, mstore.ErrIndeterminate)).String())
	assert.Equal(t, "FailedPrecondition", c.ErrorCode(errors.Join(mstore.ErrNotFound, mstore.ErrQuarantined)).String())
}
