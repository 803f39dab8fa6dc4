package main

import (
	"context"
	"fmt"

	"github.com/ketedb/kete/filter"
	"github.com/ketedb/kete/mstore"
)

// movable is a queue or a topic.
type movable interface {
	Name() string
	Store() string
	Move(ctx context.Context, store string) error
}

type moveStatus string

const (
	moveNeedless moveStatus = "in_place"
	movePlanned  moveStatus = "planned" // left so by a dry run or an interrupt
	moveDone     moveStatus = "moved"
	moveFailed   moveStatus = "failed"
)

// moveStep is where one destination is, and where it belongs.
type moveStep struct {
	address
	From       string     `json:"from"`
	To         string     `json:"to"`
	Rule       string     `json:"rule,omitzero"`        // absent under --to, and if no rule matches
	RuleNumber int        `json:"rule_number,omitzero"` // among the file's routes, from 1
	Messages   int64      `json:"messages"`
	LiveBytes  int64      `json:"live_bytes"`
	Status     moveStatus `json:"status"`
	Error      string     `json:"error,omitzero"`

	destination movable
	reason      string // for To, in the table's words
}

// planMoves returns a step for only, or if that is zero for every destination.
// They go to the store to, or if that is empty where the routes say.
func planMoves(find finder, only address, routes []mstore.Route, to string) ([]*moveStep, error) {
	rules := make([]filter.Rule, len(routes))
	for i, route := range routes {
		rules[i] = route.Rule
	}
	router, err := filter.New(rules)
	if err != nil {
		return nil, err
	}
	queues, topics, err := chooseDestinations(find, only)
	if err != nil {
		return nil, err
	}

	steps := []*moveStep{}
	add := func(kind filter.Kind, destination movable, holders ...*mstore.Queue) {
		step := &moveStep{
			address: rootAddress(destination.Name(), kind == filter.Topic),
			From:    destination.Store(), Status: movePlanned, destination: destination,
		}
		switch placement := router.Place(kind, destination.Name()); {
		case to != "":
			step.To, step.reason = to, "--to"
		case placement.Rule < 0:
			step.To, step.reason = placement.Store, "none matches"
		default:
			step.To, step.Rule, step.RuleNumber = placement.Store, rules[placement.Rule].String(), placement.Rule+1
			step.reason = fmt.Sprintf("%d: %s", step.RuleNumber, step.Rule)
		}
		if step.From == step.To {
			step.Status = moveNeedless
		}
		for _, holder := range holders {
			stats, statsErr := holder.Stats()
			step.Messages += stats.Messages
			step.LiveBytes += stats.LiveBytes
			err = joinErrors(err, statsErr)
		}
		steps = append(steps, step)
	}
	for _, queue := range queues {
		add(filter.Queue, queue, queue)
	}
	for _, topic := range topics {
		add(filter.Topic, topic, topic.Subscriptions()...)
	}
	if err != nil {
		return nil, err
	}
	return steps, nil
}

func chooseDestinations(find finder, only address) ([]*mstore.Queue, []*mstore.Topic, error) {
	switch {
	case only.Queue != "":
		queue, err := find.queue(only.Queue)
		return []*mstore.Queue{queue}, nil, err
	case only.Topic != "":
		topic, err := find.topic(only.Topic)
		return nil, []*mstore.Topic{topic}, err
	}
	return find.engine.Queues(), find.engine.Topics(), nil
}
