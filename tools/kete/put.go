package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/mstore"
)

// maxUnconfirmedBatches is how far put runs ahead of the disk.
const maxUnconfirmedBatches = 32

var (
	syncModes = []choice[mstore.SyncMode]{
		{"always", mstore.SyncAlways}, {"periodic", mstore.SyncPeriodic}, {"never", mstore.SyncNever},
	}
	compressions = []choice[mstore.Compression]{
		{"none", mstore.NoCompression}, {"s2", mstore.S2}, {"zstd", mstore.Zstd},
	}
)

type putCommand struct {
	streams
	write   writeFlags
	report  reportFlags
	message messageFlags
	whole   bool
	topic   bool

	confirmed tally
}

type putReport struct {
	address
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
	// Only for a topic.
	Subscriptions *int `json:"subscriptions,omitzero"`
	Dropped       bool `json:"dropped,omitzero"` // for want of a subscription
}

func (r putReport) String() string {
	text := fmt.Sprintf("put %s into %s", messagesAndBytes(r.Messages, r.Bytes), r.brief())
	switch {
	case r.Dropped:
		text += "; dropped, since it has no subscriptions"
	case r.Subscriptions != nil:
		text += ", which has " + counted(int64(*r.Subscriptions), "subscription")
	}
	return text
}

func newPutCommand(std streams) *cobra.Command {
	put := &putCommand{streams: std}
	cmd := &cobra.Command{
		Use:   "put",
		Short: "Publish lines or files to a queue or topic",
		Long: `Publish one message for each line of the files, or of standard input if there are
none; "-" also names standard input. The directory and the queue are created if
they do not exist, with a note if standard error is a terminal.

A line ends with LF or CRLF, which is not stored; nor is a UTF-8 byte order mark
at the start of a file. An empty line is an empty message. With --whole, each
file is one message and keeps every byte.

With --topic, each subscription that the topic has now gets the messages. If it
has none they are dropped: run 'kete subscribe' first.

A queue that is created with --priority, even 0, is prioritized: it delivers
higher priorities first. Any other keeps the order of arrival. --ttl counts from
when put reads a message. It sets an expiry time for the broker to act on; kete
removes nothing because of it.

The report counts only what the store has confirmed. After an error or an
interrupt, that many messages from the start of the input are in the queue.`,
		Example: `  echo hello | kete put data greetings
  kete put data events monday.jsonl tuesday.jsonl --compression zstd
  kete put data images --whole *.png
  echo 42 | kete put data prices --topic --header currency=NZD --ttl 15m
  echo urgent | kete put data jobs --priority 9
  kete put data orders.eu orders.txt --config kete.toml
  tail -f app.log | kete put data logs --file-size 8mb`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return put.run(cmd.Context(), args[0], rootAddress(args[1], put.topic), args[2:])
		},
	}
	setOperands(cmd, dirOperand, queueOperand, fileOperands)
	cmd.Flags().BoolVar(&put.whole, "whole", false, "make each file one message, byte for byte")
	addTopicSwitch(cmd, &put.topic)
	put.message.register(cmd)
	addChoiceFlag(cmd, "sync", &put.write.store.Sync, syncModes, "when to sync to disk")
	addChoiceFlag(cmd, "compression", &put.write.store.Compression, compressions, "how to store bodies")
	put.write.register(cmd)
	put.report.register(cmd)
	return cmd
}

func (p *putCommand) run(ctx context.Context, dir string, to address, paths []string) error {
	input := newInput(p.in, paths, p.whole)
	if err := input.check(); err != nil {
		return err
	}
	options := p.write.options()
	options.MustExist = false

	_, statErr := os.Stat(dir)
	started := false
	outcome := putReport{address: to}
	err := p.withEngine(dir, options, func(engine *mstore.Engine) error {
		if errors.Is(statErr, os.ErrNotExist) {
			p.console.note("created directory %s", dir)
		}
		destination, err := p.declare(finder{engine, dir}, &outcome)
		if err != nil {
			return err
		}
		started = true

		if stdin, _ := p.in.(*os.File); input.readsStdin() && isTerminal(stdin) {
			p.console.say("reading from the terminal; end with Ctrl-D")
		} else {
			defer p.console.showProgress(func() string { return p.confirmed.String() + " confirmed" })()
		}
		return p.publish(ctx, engine.NewBatch(), destination, input)
	})
	if !started {
		return err
	}
	outcome.Messages, outcome.Bytes = p.confirmed.messages.Load(), p.confirmed.bytes.Load()
	outcome.Dropped = outcome.Subscriptions != nil && *outcome.Subscriptions == 0 && outcome.Messages > 0
	return joinErrors(err, p.report.print(p.out, outcome))
}

// declare returns the destination, and warns of what it will not do for the messages.
func (p *putCommand) declare(find finder, outcome *putReport) (mstore.Destination, error) {
	if outcome.Topic == "" {
		queue, err := find.declareQueue(outcome.Queue, &mstore.QueueOptions{Prioritized: p.message.priority.isSet}, p.console)
		if err != nil {
			return nil, err
		}
		p.warnUnprioritized(outcome.address, queue)
		return queue, nil
	}
	topic, err := find.declareTopic(outcome.Topic, p.console)
	if err != nil {
		return nil, err
	}
	subscriptions := topic.Subscriptions()
	outcome.Subscriptions = new(len(subscriptions))
	if len(subscriptions) == 0 {
		p.console.say("%s has no subscriptions, so messages put into it are dropped; 'kete subscribe' makes one", outcome.address)
	}
	p.warnUnprioritized(outcome.address, subscriptions...)
	return topic, nil
}

// warnUnprioritized takes the queues that the messages put into to will reach.
func (p *putCommand) warnUnprioritized(to address, queues ...*mstore.Queue) {
	queues = slices.DeleteFunc(queues, func(queue *mstore.Queue) bool { return queue.Options().Prioritized })
	switch {
	case !p.message.priority.isSet || len(queues) == 0:
	case len(queues) == 1:
		to.Queue = queues[0].Name()
		p.console.say("%s is not prioritized: the priority is stored, and the order is unaffected", to)
	default:
		p.console.say("%s of %s are not prioritized: the priority is stored, and their order is unaffected",
			counted(int64(len(queues)), "subscription"), to)
	}
}

type submission struct {
	receipt         *mstore.Receipt
	messages, bytes int
}

// publish reads, submits and confirms in a goroutine each, so that neither a
// silent input nor a sync holds up the rest.
func (p *putCommand) publish(ctx context.Context, batch *mstore.Batch, to mstore.Destination, input input) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	submitted := make(chan submission, maxUnconfirmedBatches)
	var confirming sync.WaitGroup
	var confirmErr error
	confirming.Go(func() {
		for s := range submitted {
			// What was submitted is awaited even after an interrupt, to keep the count exact.
			if err := s.receipt.Wait(context.WithoutCancel(ctx)); err == nil {
				p.confirmed.add(s.messages, s.bytes)
			} else if confirmErr == nil {
				confirmErr = err
				cancel()
			}
		}
	})

	var next submission
	submit := func() (err error) {
		if next.messages == 0 {
			return nil
		}
		if next.receipt, err = batch.Submit(ctx); err == nil {
			submitted <- next
		}
		next = submission{}
		return err
	}
	err := input.forEachChunk(ctx, func(c chunk) error {
		now := time.Now()
		for body := range c.bodies() {
			batch.Publish(p.message.message(body, now), to)
			next.messages++
			next.bytes += len(body)
			// A chunk is bounded by its bodies alone, and every message repeats the headers.
			if next.messages*p.message.headers.bytes >= maxChunkBytes {
				if err := submit(); err != nil {
					return err
				}
			}
		}
		return submit()
	})
	close(submitted)
	confirming.Wait()
	if confirmErr != nil {
		return confirmErr
	}
	return err
}
