package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/mstore"
)

type subscribeCommand struct {
	streams
	write       writeFlags
	report      reportFlags
	delete      bool
	prioritized bool
}

type subscribeReport struct {
	address
	Created  bool  `json:"created"`
	Deleted  bool  `json:"deleted"`
	Messages int64 `json:"messages"` // pending, or dropped with the subscription
}

func (r subscribeReport) String() string {
	switch {
	case r.Created:
		return fmt.Sprintf("created %s", r.address)
	case r.Deleted:
		return fmt.Sprintf("deleted %s, with %s", r.address, counted(r.Messages, "message"))
	}
	return fmt.Sprintf("%s already exists, with %s", r.address, counted(r.Messages, "message"))
}

func newSubscribeCommand(std streams) *cobra.Command {
	s := &subscribeCommand{streams: std}
	cmd := &cobra.Command{
		Use:   "subscribe",
		Short: "Create or delete a subscription of a topic",
		Long: `Create the durable subscription NAME of a topic, and the topic if there is none.
From now on it keeps every message that is put into the topic, until get takes it.
A subscription that exists is left as it is.

The directory must exist. To start one, use: kete put DIR TOPIC --topic </dev/null

--delete drops the subscription and its pending messages, for good. The topic and
its other subscriptions stay.`,
		Example: `  kete subscribe data prices audit
  echo 42 | kete put data prices --topic
  kete get data audit --topic prices
  kete subscribe data prices audit --delete`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return s.run(cmd.Context(), args[0], address{Topic: args[1], Queue: args[2]})
		},
	}
	setOperands(cmd, dirOperand, topicOperand, subscriptionOperand)
	cmd.Flags().BoolVar(&s.delete, "delete", false, "unsubscribe, and drop the pending messages")
	cmd.Flags().BoolVar(&s.prioritized, "prioritized", false, "deliver higher priorities first")
	addCheck(cmd, exclusiveFlags("delete", "prioritized"))
	s.write.register(cmd)
	s.report.register(cmd)
	return cmd
}

func (s *subscribeCommand) run(ctx context.Context, dir string, a address) error {
	outcome := subscribeReport{address: a}
	opened := false
	err := s.withEngine(dir, s.write.options(), func(engine *mstore.Engine) error {
		opened = true
		find := finder{engine, dir}
		if !s.delete {
			return s.subscribe(find, &outcome)
		}
		subscription, err := find.subscription(a)
		if err != nil {
			return err
		}
		outcome.Deleted, outcome.Messages = true, subscription.Len()
		return subscription.Delete(ctx)
	})
	if !opened && !s.delete && errors.Is(err, mstore.ErrNotFound) {
		return fmt.Errorf("%w; to start one, use 'kete put DIR TOPIC --topic </dev/null'", err)
	}
	if err != nil {
		return err
	}
	return s.report.print(s.out, outcome)
}

func (s *subscribeCommand) subscribe(find finder, outcome *subscribeReport) error {
	topic, err := find.declareTopic(outcome.Topic, s.console)
	if err != nil {
		return err
	}
	// Looked up first, since a broker may have subscribed with other options.
	switch existing, err := topic.Subscription(outcome.Queue); {
	case errors.Is(err, mstore.ErrNotFound):
		outcome.Created = true
		_, err = topic.Subscribe(outcome.Queue, &mstore.QueueOptions{Prioritized: s.prioritized})
		return err
	case err != nil:
		return err
	case s.prioritized && !existing.Options().Prioritized:
		return fmt.Errorf("%s exists and is not prioritized, which cannot be changed", outcome.address)
	default:
		outcome.Messages = existing.Len()
		return nil
	}
}
