// Package keteprom exports the figures of a kete engine to Prometheus.
//
// The number of series is bounded. The deepest queues and stores have their own,
// and the rest are summed under the name "%other", where an age is the greatest.
// In a real name, "%" and each byte that is not UTF-8 are written as %XX, so no
// two names share a label.
//
// Counters never fall, also when the engine is replaced. What a store has done
// between two scrapes is added to the series that it has in the second, so sum
// the rates of all series for the rate of the engine.
package keteprom

import (
	"cmp"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ketedb/kete/mstore"
)

// Options bounds the labels. Zero means the default, and a negative number
// that all are summed.
type Options struct {
	// MaxQueues is how many queues and subscriptions have series of their own:
	// by default the 100 with the most messages.
	MaxQueues int
	// MaxStores is the same for stores, 20 by default. Those that are
	// quarantined, failed or full go before the deepest.
	MaxStores int
}

// NewCollector returns a collector that calls engine at each scrape, and so
// follows one that is replaced. While engine returns nil or a closed engine,
// the only metric is kete_up, at 0. opts may be nil.
//
// A scrape reads no message. To tell several engines apart in one registry,
// use prometheus.WrapRegistererWith.
func NewCollector(engine func() *mstore.Engine, opts *Options) prometheus.Collector {
	if opts == nil {
		opts = &Options{}
	}
	return &collector{
		engine:    engine,
		maxQueues: max(cmp.Or(opts.MaxQueues, 100), 0),
		maxStores: max(cmp.Or(opts.MaxStores, 20), 0),
	}
}

type collector struct {
	engine               func() *mstore.Engine
	maxQueues, maxStores int

	mu     sync.Mutex // held from before Stats, or an older reading would look like a reset
	ledger ledger
}

func (*collector) Describe(ch chan<- *prometheus.Desc) {
	ch <- up
	describe(ch, engineGauges, engineCounters)
	describe(ch, storeGauges, storeCounters)
	describe(ch, queueGauges)
}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.engine()
	stats, ok := snapshot(e)
	ch <- prometheus.MustNewConstMetric(up, prometheus.GaugeValue, flag(ok))
	if !ok {
		return
	}
	c.ledger.follow(e, stats.Stores)
	now := time.Now()

	emitGauges(ch, engineGauges, now, []mstore.Stats{stats})
	c.ledger.engine.advance(read(engineCounters, stats), &c.ledger.engine)
	emitCounters(ch, engineCounters, &c.ledger.engine)
	c.collectStores(ch, now, stats.Stores)

	named, rest := split(stats.Queues, c.maxQueues, compareQueues)
	for i, q := range named {
		emitGauges(ch, queueGauges, now, named[i:i+1], label(q.Topic), label(q.Name))
	}
	emitGauges(ch, queueGauges, now, rest, "", other)
}

func (c *collector) collectStores(ch chan<- prometheus.Metric, now time.Time, stores []mstore.StoreStats) {
	named, rest := split(stores, c.maxStores, compareStores)
	for i, s := range named {
		own := c.ledger.stores[s.Name]
		own.advance(read(storeCounters, s), own)
		emitGauges(ch, storeGauges, now, named[i:i+1], label(s.Name))
		emitCounters(ch, storeCounters, own, label(s.Name))
	}
	for _, s := range rest {
		c.ledger.stores[s.Name].advance(read(storeCounters, s), &c.ledger.rest)
	}
	emitGauges(ch, storeGauges, now, rest, other)
	emitCounters(ch, storeCounters, &c.ledger.rest, other)
}

// snapshot reports false unless e was open throughout.
func snapshot(e *mstore.Engine) (mstore.Stats, bool) {
	if e == nil {
		return mstore.Stats{}, false
	}
	stats := e.Stats()
	return stats, !stats.Closed
}
