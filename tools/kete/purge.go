package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/mstore"
)

func newPurgeCommand(std streams) *cobra.Command {
	var write writeFlags
	var report reportFlags
	var topic string
	cmd := &cobra.Command{
		Use:   "purge",
		Short: "Drop every message of a queue or subscription",
		Long: `Drop every message of a queue, for good. The queue itself stays. With --topic,
QUEUE is a subscription, and the topic's other subscriptions keep their messages.
Run gc afterwards to get the disk space back at once.`,
		Example: `  kete purge data dead-letters
  kete purge data dead-letters && kete gc data
  kete purge data audit --topic prices`,
		RunE: func(cmd *cobra.Command, args []string) error {
			outcome := purgeReport{address: address{Queue: args[1], Topic: topic}}
			err := std.withQueue(args[0], outcome.address, write.options(), func(queue *mstore.Queue) (err error) {
				outcome.Messages, err = queue.Purge(cmd.Context())
				return err
			})
			if err != nil {
				return err
			}
			return report.print(std.out, outcome)
		},
	}
	setOperands(cmd, dirOperand, queueOperand)
	addSubscriptionFlag(cmd, &topic)
	write.register(cmd)
	report.register(cmd)
	return cmd
}

type purgeReport struct {
	address
	Messages int64 `json:"messages"`
}

func (r purgeReport) String() string {
	return fmt.Sprintf("purged %s from %s", counted(r.Messages, "message"), r.brief())
}
