package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/mstore"
)

func newPurgeCommand(std streams) *cobra.Command {
	var write writeFlags
	var report reportFlags
	cmd := &cobra.Command{
		Use:   "purge",
		Short: "Drop every message of a queue",
		Long: `Drop every message of a queue, for good. The queue itself stays.
Run gc afterwards to get the disk space back at once.`,
		Example: `  kete purge data dead-letters
  kete purge data dead-letters && kete gc data`,
		RunE: func(cmd *cobra.Command, args []string) error {
			outcome := purgeReport{Queue: args[1]}
			err := std.withQueue(args[0], args[1], write.options(), func(queue *mstore.Queue) (err error) {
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
	write.register(cmd)
	report.register(cmd)
	return cmd
}

type purgeReport struct {
	Queue    string `json:"queue"`
	Messages int64  `json:"messages"`
}

func (r purgeReport) String() string {
	return fmt.Sprintf("purged %s from %s", counted(r.Messages, "message"), printable(r.Queue))
}
