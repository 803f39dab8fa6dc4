package main

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/mstore"
)

func completeDirectories(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

func completeFiles(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

// completeQueues offers the queues in the directory args[0], and nothing if that cannot be read.
func completeQueues(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	engine, err := mstore.Open(expandHome(args[0]), &mstore.Options{
		ReadOnly:  true,
		MustExist: true,
		Logger:    slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer engine.Close()

	var names []cobra.Completion
	for _, name := range queueNames(engine) {
		// The shell would show a control character, or take it for a separator.
		if strings.HasPrefix(name, typed) && printable(name) == name {
			names = append(names, name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// expandHome is needed because some shells complete a line before they expand it.
func expandHome(path string) string {
	rest, found := strings.CutPrefix(path, "~/")
	if home, err := os.UserHomeDir(); found && err == nil {
		return filepath.Join(home, rest)
	}
	return path
}
