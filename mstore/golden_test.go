package mstore_test

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

const goldenDir = "../testdata/format1"

// goldenView is all that the golden data holds. It has fields of its own, so
// that one added to the API does not change it.
type goldenView struct {
	Queues    []goldenQueue
	Topics    map[string]map[string]string
	Exchanges map[string]goldenExchange
	Prepared  map[string][2]int
	Producers map[string]uint64
}

type goldenQueue struct {
	Topic, Name, Store string
	Prioritized        bool
	Attributes         map[string]string
	Withheld           int64
	Messages           []goldenMessage
}

type goldenMessage struct {
	ID              mstore.ID
	Body            []byte
	Headers         []mstore.Header
	Priority        uint8
	Stored, Expires int64
	Redelivered     bool
	Requeues        int
}

type goldenExchange struct {
	Kind     string
	Bindings [][3]string
}

func goldenViewOf(t *testing.T, e *mstore.Engine) goldenView {
	view := goldenView{
		Topics: map[string]map[string]string{}, Exchanges: map[string]goldenExchange{}, Prepared: map[string][2]int{}, Producers: e.Producers(),
	}
	queues := e.Queues()
	for _, topic := range e.Topics() {
		view.Topics[topic.Name()], queues = topic.Options().Attributes, append(queues, topic.Subscriptions()...)
	}
	for _, q := range queues {
		stats, err := q.Stats()
		require.NoError(t, err)
		one := goldenQueue{
			Topic: stats.Topic, Name: q.Name(), Store: q.Store(), Prioritized: stats.Prioritized, Attributes: stats.Attributes, Withheld: stats.Withheld,
		}
		for d, err := range q.Browse() {
			require.NoError(t, err)
			m := goldenMessage{
				ID: d.ID, Body: d.Body, Headers: d.Headers, Priority: d.Priority, Stored: d.Stored.UnixNano(), Redelivered: d.Redelivered, Requeues: d.Requeues,
			}
			if !d.Expires.IsZero() {
				m.Expires = d.Expires.UnixNano()
			}
			one.Messages = append(one.Messages, m)
		}
		view.Queues = append(view.Queues, one)
	}
	for _, x := range e.Exchanges() {
		one := goldenExchange{Kind: x.Options().Kind.String()}
		for _, b := range x.Bindings() {
			one.Bindings = append(one.Bindings, [3]string{b.Queue.Name(), b.Key, b.Options.Attributes["note"]})
		}
		view.Exchanges[x.Name()] = one
	}
	for _, p := range e.Prepared() {
		view.Prepared[p.XID] = [2]int{p.Publishes, p.Acks}
	}
	return view
}

func goldenCompare(t *testing.T, e *mstore.Engine, name string) {
	data, err := os.ReadFile(filepath.Join(goldenDir, name+".json"))
	require.NoError(t, err)
	var want goldenView
	require.NoError(t, json.Unmarshal(data, &want))
	require.Equal(t, want, goldenViewOf(t, e))
}

// goldenCheck compares a directory at the first Open, at a second, and once its
// prepared batch, if it has one, is committed.
func goldenCheck(t *testing.T, dir, name string) {
	report, err := mstore.Verify(t.Context(), dir, nil)
	require.NoError(t, err)
	require.True(t, report.Sound(), "%+v", report)
	for range 2 {
		e, err := mstore.Open(dir, &mstore.Options{MustExist: true, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		goldenCompare(t, e, name)
		require.NoError(t, errorOf(e.Collect(t.Context())))
		require.NoError(t, e.Close())
	}
	e, err := mstore.Open(dir, nil)
	require.NoError(t, err)
	defer e.Close()
	for _, p := range e.Prepared() {
		from, to := must(e.Queue("orders")), must(e.Queue("own.audit"))
		before := [2]int64{from.Len(), to.Len()}
		require.NoError(t, e.CommitPrepared(t.Context(), p.XID))
		require.Equal(t, [2]int64{before[0] - 1, before[1] + 1}, [2]int64{from.Len(), to.Len()})
		require.Contains(t, bodiesOf(t, to), "prepared")
	}
}

func TestDirectoriesOfFormat1OpenWhole(t *testing.T) {
	for _, name := range []string{"clean", "crashed", "stores"} {
		for variant, keepIndex := range map[string]bool{"with its index": true, "without": false} {
			t.Run(name+" "+variant, func(t *testing.T) {
				dir := filepath.Join(t.TempDir(), "data")
				require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(goldenDir, name))))
				indexes := must(filepath.Glob(filepath.Join(dir, "stores", "*", "index.db")))
				require.NotEmpty(t, indexes)
				for _, index := range indexes {
					if !keepIndex {
						require.NoError(t, os.Remove(index))
					}
				}
				goldenCheck(t, dir, name)
			})
		}
	}
}

func TestAnExportOfFormat1ImportsWhole(t *testing.T) {
	stream, dir := must(os.Open(filepath.Join(goldenDir, "stores.export"))), filepath.Join(t.TempDir(), "data")
	defer stream.Close()
	require.NoError(t, mstore.Import(t.Context(), dir, stream, nil))
	goldenCheck(t, dir, "stores")
}
