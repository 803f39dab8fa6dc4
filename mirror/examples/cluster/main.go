// Command cluster starts three nodes on loopback, stops the leader without
// warning the others, and carries on with the next.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/ketedb/kete/mirror"
	"github.com/ketedb/kete/mstore"
)

func main() {
	dir, err := os.MkdirTemp("", "kete-cluster")
	if err == nil {
		err = errors.Join(run(dir, os.Stdout), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(dir string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	// The first node founds the cluster, and the others wait to be added.
	var nodes []*mirror.Node
	for i, id := range []string{"a", "b", "c"} {
		options := &mirror.Options{ID: id, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}
		if i == 0 {
			options.Peers = []mirror.Peer{{ID: id}}
		}
		node, err := mirror.Open(filepath.Join(dir, id), options)
		if err != nil {
			return err
		}
		defer node.Close()
		nodes = append(nodes, node)
	}

	first, err := onLeader(ctx, nodes, func(leader *mirror.Node, engine *mstore.Engine) error {
		for _, node := range nodes {
			if err := leader.Add(ctx, node.Status().Self); err != nil {
				return err
			}
		}
		return publish(ctx, engine, 1, "sent before the failover")
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s leads %d nodes, and has confirmed a message\n", first.Status().Self.ID, len(first.Status().Members))
	if err := first.Close(); err != nil {
		return err
	}
	fmt.Fprintf(out, "%s is gone\n", first.Status().Self.ID)

	_, err = onLeader(ctx, nodes, func(leader *mirror.Node, engine *mstore.Engine) error {
		fmt.Fprintf(out, "%s takes over\n", leader.Status().Self.ID)
		if err := publish(ctx, engine, 2, "sent after it"); err != nil {
			return err
		}
		return consume(engine, out)
	})
	return err
}

// onLeader works on whichever node leads, and again if that changes meanwhile. A
// broker has one node, and so only the call of Lead.
func onLeader(ctx context.Context, nodes []*mirror.Node, work func(*mirror.Node, *mstore.Engine) error) (*mirror.Node, error) {
	for {
		elected := make(chan *mirror.Node, len(nodes))
		waiting, stop := context.WithCancel(ctx)
		for _, node := range nodes {
			go func() {
				if _, _, err := node.Lead(waiting); err == nil {
					elected <- node
				}
			}()
		}
		select {
		case leader := <-elected:
			stop()
			if err := work(leader, leader.Engine()); !errors.Is(err, mirror.ErrNotLeader) {
				return leader, err
			}
		case <-ctx.Done():
			stop()
			return nil, ctx.Err()
		}
	}
}

// publish uses Once, so it is safe to call again after a term has ended.
func publish(ctx context.Context, engine *mstore.Engine, sequence uint64, body string) error {
	orders, err := engine.DeclareQueue("orders", nil)
	if err != nil {
		return err
	}
	batch := engine.NewBatch()
	batch.Publish(mstore.Message{Body: []byte(body)}, orders)
	batch.Once("example", sequence)
	return batch.Commit(ctx)
}

func consume(engine *mstore.Engine, out io.Writer) error {
	orders, err := engine.Queue("orders")
	if err != nil {
		return err
	}
	cursor := orders.Cursor()
	defer cursor.Close()
	for {
		delivery, ok, err := cursor.TryNext()
		if !ok {
			return err
		}
		fmt.Fprintf(out, "received %q, redelivered: %t\n", delivery.Body, delivery.Redelivered)
		if err := orders.Ack(delivery.ID); err != nil {
			return err
		}
	}
}
