package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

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
	write  writeFlags
	report reportFlags
	whole  bool

	confirmed tally
}

type putReport struct {
	Queue    string `json:"queue"`
	Messages int64  `json:"messages"`
	Bytes    int64  `json:"bytes"`
}

func (r putReport) String() string {
	return fmt.Sprintf("put %s into %s", messagesAndBytes(r.Messages, r.Bytes), printable(r.Queue))
}

func newPutCommand(std streams) *cobra.Command {
	put := &putCommand{streams: std}
	cmd := &cobra.Command{
		Use:   "put",
		Short: "Publish lines or files to a queue",
		Long: `Publish one message for each line of the files, or of standard input if there are
none; "-" also names standard input. The directory and the queue are created if
they do not exist, with a note if standard error is a terminal.

A line ends with LF or CRLF, which is not stored; nor is a UTF-8 byte order mark
at the start of a file. An empty line is an empty message. With --whole, each
file is one message and keeps every byte.

The report counts only what the store has confirmed. After an error or an
interrupt, that many messages from the start of the input are in the queue.`,
		Example: `  echo hello | kete put data greetings
  kete put data events monday.jsonl tuesday.jsonl --compression zstd
  kete put data images --whole *.png
  tail -f app.log | kete put data logs --file-size 8mb`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return put.run(cmd.Context(), args[0], args[1], args[2:])
		},
	}
	setOperands(cmd, dirOperand, queueOperand, fileOperands)
	cmd.Flags().BoolVar(&put.whole, "whole", false, "make each file one message, byte for byte")
	addChoiceFlag(cmd, "sync", &put.write.store.Sync, syncModes, "when to sync to disk")
	addChoiceFlag(cmd, "compression", &put.write.store.Compression, compressions, "how to store bodies")
	put.write.register(cmd)
	put.report.register(cmd)
	return cmd
}

func (p *putCommand) run(ctx context.Context, dir, queueName string, paths []string) error {
	input := newInput(p.in, paths, p.whole)
	if err := input.check(); err != nil {
		return err
	}
	options := p.write.options()
	options.MustExist = false

	_, statErr := os.Stat(dir)
	started := false
	err := p.withEngine(dir, options, func(engine *mstore.Engine) error {
		if errors.Is(statErr, os.ErrNotExist) {
			p.console.note("created directory %s", dir)
		}
		// Looked up first, since a broker may have declared it with other options.
		queue, err := engine.Queue(queueName)
		if errors.Is(err, mstore.ErrNotFound) {
			queue, err = p.createQueue(engine, dir, queueName)
		}
		if err != nil {
			return err
		}
		started = true

		if stdin, _ := p.in.(*os.File); input.readsStdin() && isTerminal(stdin) {
			p.console.say("reading from the terminal; end with Ctrl-D")
		} else {
			defer p.console.showProgress(func() string { return p.confirmed.String() + " confirmed" })()
		}
		return p.publish(ctx, engine.NewBatch(), queue, input)
	})
	if !started {
		return err
	}
	outcome := putReport{Queue: queueName, Messages: p.confirmed.messages.Load(), Bytes: p.confirmed.bytes.Load()}
	return joinErrors(err, p.report.print(p.out, outcome))
}

// createQueue says what it did, since a mistyped name would otherwise go unnoticed.
func (p *putCommand) createQueue(engine *mstore.Engine, dir, name string) (*mstore.Queue, error) {
	var hint string
	if near := nearMatches(name, queueNames(engine)); len(near) > 0 {
		hint = "; did you mean " + quoteAll(near, " or ") + "?"
	}
	queue, err := engine.DeclareQueue(name, nil)
	if err == nil {
		p.console.note("created queue %q in %s%s", name, dir, hint)
	}
	return queue, err
}

type submission struct {
	receipt         *mstore.Receipt
	messages, bytes int
}

// publish reads, submits and confirms in a goroutine each, so that neither a
// silent input nor a sync holds up the rest.
func (p *putCommand) publish(ctx context.Context, batch *mstore.Batch, queue *mstore.Queue, input input) error {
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

	err := input.forEachChunk(ctx, func(c chunk) error {
		for body := range c.bodies() {
			batch.Publish(mstore.Message{Body: body}, queue)
		}
		receipt, err := batch.Submit(ctx)
		if err == nil {
			submitted <- submission{receipt: receipt, messages: len(c.ends), bytes: len(c.data)}
		}
		return err
	})
	close(submitted)
	confirming.Wait()
	if confirmErr != nil {
		return confirmErr
	}
	return err
}
