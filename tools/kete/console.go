package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const progressInterval = 200 * time.Millisecond

// console is standard error. It keeps messages, which come from several
// goroutines, from running into the progress line.
type console struct {
	w        io.Writer
	terminal bool

	mu            sync.Mutex
	progressWidth int // of the line now shown; zero when there is none
}

func newConsole(stderr io.Writer) *console {
	file, _ := stderr.(*os.File)
	return &console{w: stderr, terminal: isTerminal(file)}
}

// isTerminal takes nil for a stream that is not a file.
func isTerminal(file *os.File) bool {
	return file != nil && term.IsTerminal(int(file.Fd()))
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseProgress()
	return c.w.Write(p)
}

// say prints one line, whatever its arguments hold.
func (c *console) say(format string, args ...any) {
	fmt.Fprintf(c, "kete: %s\n", printable(fmt.Sprintf(format, args...)))
}

// note is say for what a person should see and a script need not.
func (c *console) note(format string, args ...any) {
	if c.terminal {
		c.say(format, args...)
	}
}

// logger passes on the engine's warnings, such as a torn tail after a crash.
func (c *console) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(c, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
			if len(groups) == 0 && attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// showProgress keeps describe's line up to date on a terminal until stop is
// called. describe runs in another goroutine.
func (c *console) showProgress(describe func() string) (stop func()) {
	if !c.terminal {
		return func() {}
	}
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		ticker := time.NewTicker(progressInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				c.drawProgress(describe())
			case <-stopped:
				c.drawProgress("")
				return
			}
		}
	})
	return func() {
		close(stopped)
		drawing.Wait()
	}
}

func (c *console) drawProgress(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseProgress()
	fmt.Fprint(c.w, line)
	c.progressWidth = len(line)
}

// eraseProgress uses spaces, which work on terminals that know no escape sequences.
func (c *console) eraseProgress() {
	if c.progressWidth > 0 {
		fmt.Fprintf(c.w, "\r%s\r", strings.Repeat(" ", c.progressWidth))
		c.progressWidth = 0
	}
}
