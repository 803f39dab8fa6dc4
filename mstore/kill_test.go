package mstore_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

const (
	killDirVariable   = "KETE_TEST_KILL_DIR"
	killRoundVariable = "KETE_TEST_KILL_ROUND"
	killWorkers       = 4
	killBacklog       = 25 // for each worker
)

var killQueues = []string{"a", "b"}

// killKey names a message in one queue, and determines its content.
type killKey struct {
	Queue            string
	Round, Worker, N int
}

// killReport is a line from the child. A worker sends one before a write, and
// another once it is confirmed. One with no keys only offers a moment to kill.
type killReport struct {
	Worker    int
	Confirmed bool        `json:",omitzero"`
	Publishes []killKey   `json:",omitzero"`
	Acks      []killKey   `json:",omitzero"`
	IDs       []mstore.ID `json:",omitzero"` // of Publishes, once confirmed
}

var killNoise = noise(2 * smallFile)

func (k killKey) message() mstore.Message {
	random := rand.New(rand.NewPCG(uint64(k.Round), uint64(k.N*killWorkers+k.Worker)))
	size := random.IntN(4 << 10)
	if random.IntN(100) == 0 {
		size += smallFile
	}
	return mstore.Message{
		Body:    killNoise[random.IntN(32<<10):][:size],
		Headers: []mstore.Header{{Key: "key", Value: fmt.Sprint(k.Round, k.Worker, k.N)}},
	}
}

// killContents reads all queues, and fails on a doubled or altered message.
func killContents(engine *mstore.Engine) (map[killKey]mstore.ID, error) {
	found := map[killKey]mstore.ID{}
	for _, q := range engine.Queues() {
		last := map[int]killKey{}
		for d, err := range q.Browse() {
			if err != nil {
				return nil, err
			}
			k := killKey{Queue: q.Name()}
			if len(d.Headers) != 1 {
				return nil, fmt.Errorf("message %d of %q has the headers %q", d.ID, k.Queue, d.Headers)
			}
			if _, err := fmt.Sscan(d.Headers[0].Value, &k.Round, &k.Worker, &k.N); err != nil {
				return nil, err
			}
			if !bytes.Equal(k.message().Body, d.Body) {
				return nil, fmt.Errorf("%+v was altered", k)
			}
			if before, ok := last[k.Worker]; ok && slices.Compare([]int{before.Round, before.N}, []int{k.Round, k.N}) >= 0 {
				return nil, fmt.Errorf("%+v is doubled or out of order: it follows %+v", k, before)
			}
			last[k.Worker], found[k] = k, d.ID
		}
	}
	return found, nil
}

func TestKilledProcessLosesNothingConfirmed(t *testing.T) {
	t.Parallel()
	if dir := os.Getenv(killDirVariable); dir != "" {
		round, _ := strconv.Atoi(os.Getenv(killRoundVariable))
		fmt.Fprintln(os.Stderr, runUntilKilled(dir, round))
		os.Exit(1)
	}
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	engine, err := mstore.Open(dir, smallOptions())
	require.NoError(t, err)
	for _, name := range killQueues {
		require.NoError(t, errorOf(engine.DeclareQueue(name, nil)))
	}
	require.NoError(t, engine.Close())

	ledger := killLedger{pending: map[killKey]mstore.ID{}, used: map[killPlace]bool{}}
	var stats mstore.StoreStats
	for round := range 50 {
		reports := 1 + random.IntN(400)
		if round%5 == 4 {
			reports = 1 + random.IntN(3) // in or just after recovery
		}
		inDoubt := ledger.follow(t, killAfter(t, dir, round, reports))

		// A reader leaves the recovery to the next child, so crashes pile up.
		options := smallOptions()
		options.ReadOnly = round%3 != 2
		engine, err := mstore.Open(dir, options)
		require.NoError(t, err, "round %d", round)
		found, err := killContents(engine)
		stats = engine.Stats().Stores[0]
		require.NoError(t, engine.Close())
		require.NoError(t, err, "round %d", round)
		for _, r := range inDoubt {
			ledger.settle(t, r, found)
		}
		require.Equal(t, ledger.pending, found, "round %d", round)
	}
	require.Positive(t, stats.BytesCopied, "the load must reach compaction")
	t.Logf("%d messages were stored, and compaction copied %d bytes", len(ledger.used), stats.BytesCopied)
}

// killAfter runs a child, kills it at its nth report, and returns all it sent.
func killAfter(t *testing.T, dir string, round, n int) (reports []killReport) {
	binary, err := os.Executable()
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), binary, "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), killDirVariable+"="+dir, killRoundVariable+"="+strconv.Itoa(round))
	var complaints bytes.Buffer
	child.Stderr = &complaints
	pipe, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())

	lines := bufio.NewReader(pipe)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			break // a line that the kill cut short counts as not sent
		}
		var r killReport
		require.NoError(t, json.Unmarshal(line, &r), "%s", line)
		if reports = append(reports, r); len(reports) == n {
			require.NoError(t, child.Process.Kill())
		}
	}
	require.Error(t, child.Wait())
	require.Empty(t, complaints.String(), "round %d", round)
	require.GreaterOrEqual(t, len(reports), n, "the child of round %d ended by itself", round)
	return reports
}

// killLedger is what the directory must hold.
type killLedger struct {
	pending map[killKey]mstore.ID
	used    map[killPlace]bool
}

type killPlace struct {
	queue string
	id    mstore.ID
}

// follow applies the confirmed writes, and returns those that were under way.
func (l *killLedger) follow(t *testing.T, reports []killReport) []killReport {
	open := map[int]killReport{}
	for _, r := range reports {
		if r.Confirmed {
			l.apply(t, r)
			delete(open, r.Worker)
		} else if len(r.Publishes)+len(r.Acks) > 0 {
			open[r.Worker] = r
		}
	}
	return slices.Collect(maps.Values(open))
}

func (l *killLedger) apply(t *testing.T, r killReport) {
	for i, k := range r.Publishes {
		place := killPlace{k.Queue, r.IDs[i]}
		require.False(t, l.used[place], "%+v was used twice", place)
		l.pending[k], l.used[place] = r.IDs[i], true
	}
	for _, k := range r.Acks {
		require.Contains(t, l.pending, k)
		delete(l.pending, k)
	}
}

// settle accepts an unconfirmed write whole or not at all.
func (l *killLedger) settle(t *testing.T, r killReport, found map[killKey]mstore.ID) {
	done := 0
	for _, k := range r.Publishes {
		if id, ok := found[k]; ok {
			r.IDs, done = append(r.IDs, id), done+1
		}
	}
	for _, k := range r.Acks {
		if _, ok := found[k]; !ok {
			done++
		}
	}
	if done > 0 {
		require.Equal(t, len(r.Publishes)+len(r.Acks), done, "only a part of %+v happened", r)
		l.apply(t, r)
	}
}

// runUntilKilled is the child. Its writes to the pipe end it if the parent dies.
func runUntilKilled(dir string, round int) error {
	var mu sync.Mutex
	out := json.NewEncoder(os.Stdout)
	report := func(r killReport) error {
		mu.Lock()
		defer mu.Unlock()
		return out.Encode(r)
	}
	if err := report(killReport{}); err != nil {
		return err
	}
	// Every mode promises to survive the death of the process.
	modes := []mstore.SyncMode{mstore.SyncAlways, mstore.SyncPeriodic, mstore.SyncAlways, mstore.SyncNever}
	engine, err := mstore.Open(dir, optionsWith(mustExist, syncMode(modes[round%len(modes)])))
	if err != nil {
		return err
	}
	found, err := killContents(engine)
	if err != nil {
		return err
	}
	queues := map[string]*mstore.Queue{}
	for _, q := range engine.Queues() {
		queues[q.Name()] = q
	}
	failed := make(chan error)
	for number := range killWorkers {
		w := &killWorker{
			engine: engine, queues: queues, report: report, next: killKey{Round: round, Worker: number},
			random: rand.New(rand.NewPCG(uint64(round), uint64(number))),
		}
		for k, id := range found {
			if k.Worker == number {
				w.own = append(w.own, killOwned{k, id})
			}
		}
		slices.SortFunc(w.own, func(a, b killOwned) int {
			return cmp.Or(cmp.Compare(a.key.Queue, b.key.Queue), cmp.Compare(a.id, b.id))
		})
		go func() {
			for {
				if err := w.step(context.Background()); err != nil {
					failed <- err
					return
				}
			}
		}()
	}
	return <-failed
}

// killWorker acks only its own messages, so that its reports alone tell their fate.
type killWorker struct {
	engine *mstore.Engine
	queues map[string]*mstore.Queue
	report func(killReport) error
	random *rand.Rand
	next   killKey
	own    []killOwned
}

type killOwned struct {
	key killKey
	id  mstore.ID
}

func (w *killWorker) step(ctx context.Context) error {
	switch choice := w.random.IntN(20); {
	case choice == 0:
		if err := w.report(killReport{}); err != nil {
			return err
		}
		return errorOf(w.engine.Collect(ctx))
	case choice < 8:
		w.next.N++
		w.next.Queue = killQueues[w.random.IntN(len(killQueues))]
		return w.write(killReport{Publishes: []killKey{w.next}}, func() ([]mstore.ID, error) {
			id, err := w.queues[w.next.Queue].Publish(ctx, w.next.message())
			return []mstore.ID{id}, err
		})
	}
	return w.batch(ctx)
}

func (w *killWorker) batch(ctx context.Context) error {
	var r killReport
	b := w.engine.NewBatch()
	for range w.random.IntN(4) {
		w.next.N++
		var to []mstore.Destination
		for _, w.next.Queue = range killQueues[w.random.IntN(len(killQueues)):] {
			to, r.Publishes = append(to, w.queues[w.next.Queue]), append(r.Publishes, w.next)
		}
		b.Publish(w.next.message(), to...)
	}
	// Acks in random order leave a few messages in old files, for compaction.
	for len(w.own) > killBacklog {
		i := w.random.IntN(len(w.own))
		b.Ack(w.queues[w.own[i].key.Queue], w.own[i].id)
		r.Acks, w.own = append(r.Acks, w.own[i].key), slices.Delete(w.own, i, i+1)
	}
	return w.write(r, func() (ids []mstore.ID, err error) {
		receipt, err := b.Submit(ctx)
		if err != nil {
			return nil, err
		}
		seen := map[string]int{}
		for _, k := range r.Publishes {
			ids = append(ids, receipt.IDs(w.queues[k.Queue])[seen[k.Queue]])
			seen[k.Queue]++
		}
		return ids, receipt.Wait(ctx)
	})
}

func (w *killWorker) write(r killReport, do func() ([]mstore.ID, error)) (err error) {
	r.Worker = w.next.Worker
	if err := w.report(r); err != nil {
		return err
	}
	if r.IDs, err = do(); err != nil {
		return err
	}
	for i, k := range r.Publishes {
		w.own = append(w.own, killOwned{k, r.IDs[i]})
	}
	r.Confirmed = true
	return w.report(r)
}
