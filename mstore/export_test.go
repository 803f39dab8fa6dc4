package mstore

import "context"

// OpenOn is Open on any file system. With manual, nothing runs in the background.
var OpenOn = open

// RecoverOn is Recover on any file system.
var RecoverOn = recoverOn

// ImportOn is Import on any file system.
var ImportOn = importOn

// Step does one round of the upkeep that is due, and reports whether any was.
func Step(e *Engine) (some bool, err error) {
	err = e.eachStore(1, func(m *member) error {
		worked, err := m.store.Step(context.Background())
		some = some || worked
		return err
	})
	return some, err
}
