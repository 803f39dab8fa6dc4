package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/internal/bytesize"
	"github.com/ketedb/kete/mstore"
)

func newStatsCommand(std streams) *cobra.Command {
	var report reportFlags
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Show what each store and queue holds",
		Long: `Show what each store and queue holds. LIVE is the journal space that pending
messages take; DISK is what the store's journal occupies; OLDEST is the age of
the oldest pending message.

No byte is changed, even in a directory that a crash left behind.`,
		Example: `  kete stats data
  kete stats data --json | jq '.queues[] | select(.messages > 1000) | .name'`,
		RunE: func(_ *cobra.Command, args []string) error {
			var outcome statsReport
			err := std.withEngine(args[0], readOnly(), func(engine *mstore.Engine) error {
				outcome.Stats = engine.Stats()
				return nil
			})
			if err != nil {
				return err
			}
			if outcome.Queues == nil {
				outcome.Queues = []mstore.QueueStats{} // [] in JSON, not null
			}
			return report.print(std.out, outcome)
		},
	}
	setOperands(cmd, dirOperand)
	report.register(cmd)
	return cmd
}

type statsReport struct {
	mstore.Stats
}

func (r statsReport) String() string {
	stores := [][]string{{"STORE", "MESSAGES", "LIVE", "DISK", "INDEX", "FILES", "FILE SIZE", "OLDEST"}}
	for _, s := range r.Stores {
		stores = append(stores, []string{
			s.Name, withCommas(s.Messages),
			bytesize.Format(s.LiveBytes), bytesize.Format(s.DiskBytes), bytesize.Format(s.IndexBytes),
			withCommas(int64(s.Files)), bytesize.Format(s.FileSize), age(s.Oldest, time.Now()),
		})
	}
	if len(r.Queues) == 0 {
		return formatTable(1, stores) + "\n\nno queues"
	}
	queues := [][]string{{"QUEUE", "STORE", "MESSAGES", "LIVE", "OLDEST"}}
	for _, q := range r.Queues {
		queues = append(queues, []string{
			q.Name, q.Store, withCommas(q.Messages), bytesize.Format(q.LiveBytes), age(q.Oldest, time.Now()),
		})
	}
	return formatTable(1, stores) + "\n\n" + formatTable(2, queues)
}

// age is the time since then, in the largest unit that gives at least two of it.
func age(then, now time.Time) string {
	const day = 24 * time.Hour
	switch elapsed := max(now.Sub(then), 0); {
	case then.IsZero():
		return "-"
	case elapsed < 2*time.Minute:
		return withCommas(int64(elapsed/time.Second)) + " s"
	case elapsed < 2*time.Hour:
		return withCommas(int64(elapsed/time.Minute)) + " min"
	case elapsed < 2*day:
		return withCommas(int64(elapsed/time.Hour)) + " h"
	default:
		return counted(int64(elapsed/day), "day")
	}
}
