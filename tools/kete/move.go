package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/filter"
	"github.com/ketedb/kete/mstore"
)

type moveCommand struct {
	streams
	write  writeFlags
	report reportFlags
	topic  bool
	to     string
	dryRun bool
}

func newMoveCommand(std streams) *cobra.Command {
	m := &moveCommand{streams: std}
	cmd := &cobra.Command{
		Use:   "move",
		Short: "Move queues and topics to other stores",
		Long: `Move a queue or a topic, or without QUEUE all of them, to the store that the routes
of --config give it, or to the one that --to names. Routes place only what is new,
so run this after changing them. The report names the rule for each destination.

Messages keep their ids and order, and a topic takes its subscriptions along. A
destination is copied before its old copy is dropped, so the disk needs room for
both. Run gc afterwards to get the old space back at once.

It is safe to interrupt: each destination is whole in one store, and running the
command again does the rest. One that cannot be moved, as when a prepared batch
names it, stays where it is. The others are moved, and the exit status is 1.`,
		Example: `  kete move data --config kete.toml --dry-run
  kete move data --config kete.toml
  kete move data orders --to busy
  kete move data prices --topic --config activemq.xml
  kete move data --to default`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var only address
			if len(args) > 1 {
				only = rootAddress(args[1], m.topic)
			}
			return m.run(cmd.Context(), args[0], only)
		},
	}
	setOperands(cmd, dirOperand, optional(queueOperand))
	addTopicSwitch(cmd, &m.topic)
	addCompletedFlag(cmd, "to", &textValue{text: &m.to, kind: "STORE", check: filter.CheckStoreName},
		"move to this store, whatever the routes say; it is created if need be", completeStores)
	cmd.Flags().BoolVar(&m.dryRun, "dry-run", false, "show what would move, and change nothing")
	addCheck(cmd, m.check)
	m.write.register(cmd)
	m.report.register(cmd)
	return cmd
}

func (m *moveCommand) check(_ *cobra.Command, args []string) error {
	switch {
	case m.topic && len(args) < 2:
		return errors.New("--topic needs the name of a topic as QUEUE")
	case m.to == "" && m.write.configPath == "":
		return errors.New("give the routes with --config FILE, or a store with --to STORE; " +
			"without routes everything belongs in the default store, and '--to default' moves it there")
	}
	return nil
}

func (m *moveCommand) run(ctx context.Context, dir string, only address) error {
	options := m.write.options()
	options.ReadOnly = m.dryRun
	if m.to == "" && len(options.Routes) == 0 {
		m.console.say("%s has no routes, so everything belongs in the default store", m.write.configPath)
	}
	outcome := moveReport{DryRun: m.dryRun}
	err := m.withEngine(dir, options, func(engine *mstore.Engine) (err error) {
		if outcome.Destinations, err = planMoves(finder{engine, dir}, only, options.Routes, m.to); err != nil {
			return err
		}
		if !m.dryRun {
			err = m.carryOut(ctx, outcome)
		} else if len(engine.Prepared()) > 0 && outcome.count(movePlanned) > 0 {
			m.console.say("a destination that a prepared batch names will not move; see 'kete prepared'")
		}
		if only == (address{}) {
			err = joinErrors(err, storeTrouble(engine.Stats().Stores))
		}
		return err
	})
	if outcome.Destinations == nil {
		return err
	}
	return joinErrors(err, m.report.print(m.out, outcome))
}

// carryOut notes in plan how each move went.
func (m *moveCommand) carryOut(ctx context.Context, plan moveReport) error {
	var moved tally
	var done atomic.Int64
	total := plan.count(movePlanned)
	defer m.console.showProgress(func() string {
		return fmt.Sprintf("moving %s of %s; %s moved", withCommas(min(done.Load()+1, total)), withCommas(total), &moved)
	})()

	for _, step := range plan.Destinations {
		if step.Status != movePlanned {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		switch err := step.destination.Move(ctx, step.To); {
		case err == nil:
			step.Status = moveDone
			moved.add(int(step.Messages), int(step.LiveBytes))
		case errors.Is(err, context.Canceled):
			return err
		default:
			step.Status, step.Error = moveFailed, err.Error()
			m.console.say("cannot move %s: %v", step.address, err)
		}
		done.Add(1)
	}
	if failed := plan.count(moveFailed); failed > 0 {
		return fmt.Errorf("%s failed", counted(failed, "move"))
	}
	return nil
}
