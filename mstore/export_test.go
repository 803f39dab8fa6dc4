package mstore

import "context"

// OpenOn is Open on any file system. With manual, nothing runs in the background.
var OpenOn = open

// Step does one round of the upkeep that is due, and reports whether any was.
func Step(e *Engine) (bool, error) { return e.store.Step(context.Background()) }
