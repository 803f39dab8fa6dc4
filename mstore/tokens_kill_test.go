package mstore_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

var multiTokenQueues = []string{"a", "b", "c"}

func TestTokensMovedBetweenStoresSurviveKillsExactlyOnce(t *testing.T) {
	t.Parallel()
	if dir := os.Getenv(killDirVariable); dir != "" {
		round, _ := strconv.Atoi(os.Getenv(killRoundVariable))
		fmt.Fprintln(os.Stderr, multiPassTokens(dir, round))
		os.Exit(1)
	}
	dir, random := t.TempDir(), rand.New(rand.NewPCG(3, 3))
	engine, err := mstore.Open(dir, optionsWith(multiABC))
	require.NoError(t, err)
	var tokens []string
	for i := range 24 {
		q, err := engine.DeclareQueue(multiTokenQueues[i%3], nil)
		require.NoError(t, err)
		tokens = append(tokens, fmt.Sprint("token ", i))
		require.NoError(t, errorOf(q.Publish(t.Context(), textMessage(tokens[i]))))
	}
	require.NoError(t, engine.Close())

	for round := range 30 {
		killAfter(t, dir, round, 1+random.IntN(60))
		// The check is of a copy, so that each child recovers from the last one's crash.
		image := t.TempDir()
		require.NoError(t, os.CopyFS(image, os.DirFS(dir)))
		engine, err := mstore.Open(image, smallOptions())
		require.NoError(t, err)
		var found []string
		for _, q := range engine.Queues() {
			found = append(found, bodiesOf(t, q)...)
		}
		require.NoError(t, engine.Close())
		require.ElementsMatch(t, tokens, found, "round %d", round)
	}
}

// multiPassTokens is the child. Each line that it prints is a moment to kill it.
func multiPassTokens(dir string, round int) error {
	ctx := context.Background()
	offer := func() { fmt.Println("{}") }
	offer()
	engine, err := mstore.Open(dir, optionsWith(mustExist, multiABC, syncMode(mstore.SyncMode(round%3))))
	if err != nil {
		return err
	}
	for _, p := range engine.Prepared() {
		decide := engine.CommitPrepared
		if round%2 == 0 {
			decide = engine.RollbackPrepared
		}
		if err := decide(ctx, p.XID); err != nil {
			return err
		}
	}
	queues, failed := engine.Queues(), make(chan error)
	for i, from := range queues {
		random, c := rand.New(rand.NewPCG(uint64(round), uint64(i))), from.Cursor()
		pass := func() error {
			d, err := c.Next(ctx)
			if err != nil {
				return err
			}
			b := engine.NewBatch()
			b.Ack(from, d.ID)
			b.Publish(d.Message, queues[(i+1+random.IntN(2))%len(queues)])
			if offer(); random.IntN(4) > 0 {
				return b.Commit(ctx)
			}
			if err := b.Prepare(ctx, from.Name()); err != nil {
				return err
			}
			offer()
			return engine.CommitPrepared(ctx, from.Name())
		}
		go func() {
			for {
				if err := pass(); err != nil {
					failed <- err
					return
				}
			}
		}()
	}
	return <-failed
}
