package filter

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

// DefaultStore holds the destinations that no rule matches, and those of a
// catch-all that names no store.
const DefaultStore = "default"

const (
	systemStore  = "system"
	maxStoreName = 200
	maxReadable  = 48 // short, to leave room under Windows' limit on a whole path
	hashBytes    = 12
)

// Windows takes these for devices, with any extension.
var deviceName = regexp.MustCompile(`^(con|prn|aux|nul|com[0-9]|lpt[0-9])(\.|$)`)

// CheckStoreName reports why a name cannot be chosen for a shared store, or nil
// if it can. A name has 1 to 200 lower-case letters, digits, "-", "_" and ".",
// with no dot at either end. Reserved are "system", Windows' device names, the
// ending ".tmp", and the prefixes "queue-" and "topic-".
func CheckStoreName(name string) error {
	switch {
	case name == "":
		return invalid("store name is empty")
	case len(name) > maxStoreName:
		return invalid("store name has %d bytes, the limit is %d", len(name), maxStoreName)
	case strings.ContainsFunc(name, func(c rune) bool { return !portable(c) }):
		return invalid(`store name %q may have only lower-case letters a to z, digits, "-", "_" and "."`, name)
	case strings.HasPrefix(name, "."), strings.HasSuffix(name, "."):
		return invalid("store name %q must not begin or end with a dot", name)
	case strings.HasSuffix(name, ".tmp"):
		return invalid(`store name %q must not end with ".tmp", which marks unfinished folders`, name)
	case name == systemStore:
		return invalid("store name %q is reserved for the engine's own store", name)
	case deviceName.MatchString(name):
		return invalid("store name %q is a device on Windows", name)
	}
	for _, kind := range []Kind{Queue, Topic} {
		if prefix := kind.String() + "-"; strings.HasPrefix(name, prefix) {
			return invalid("store name %q must not begin with %q, which marks per-destination stores", name, prefix)
		}
	}
	return nil
}

func portable(c rune) bool {
	return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.'
}

// The names made below are stored on disk, so they must never change.

func destinationStore(kind Kind, name string) string {
	return kind.String() + "-" + readable(name) + "-" + digest(kind.String()+"://"+name)
}

var spellPatterns = strings.NewReplacer("queue://", "", "topic://", "", anySegment, "any", anyTail, "all")

func ruleStore(members []pattern) string {
	key := canonical(members)
	return "rule-" + readable(spellPatterns.Replace(key)) + "-" + digest(key)
}

// readable is only a hint to people; the digest tells names apart. It folds
// ASCII alone, because Unicode's tables change between releases of Go.
func readable(name string) string {
	out := make([]byte, 0, maxReadable)
	for i := 0; i < len(name) && len(out) < maxReadable; i++ {
		c := name[i]
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if !portable(rune(c)) {
			c = '_'
		}
		if c != '_' || len(out) == 0 || out[len(out)-1] != '_' {
			out = append(out, c)
		}
	}
	if hint := strings.Trim(string(out), "._-"); hint != "" {
		return hint
	}
	return "_"
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:hashBytes])
}
