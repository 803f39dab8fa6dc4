package main

import (
	"encoding/hex"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ketedb/kete/mstore"
)

const hexPrefix = "hex:"

// formatXID returns an XID in a form that parseXID takes back: as it is if a
// person can read every byte off the screen, and else in hexadecimal.
func formatXID(xid string) string {
	legible := utf8.ValidString(xid) &&
		!strings.ContainsFunc(xid, func(r rune) bool { return !unicode.IsPrint(r) }) &&
		xid == strings.Join(strings.Fields(xid), " ")
	if legible && !strings.HasPrefix(xid, hexPrefix) {
		return xid
	}
	return hexPrefix + hex.EncodeToString([]byte(xid))
}

func parseXID(text string) (string, error) {
	if digits, found := strings.CutPrefix(text, hexPrefix); found {
		xid, err := hex.DecodeString(digits)
		if err != nil {
			return "", errors.New(hexPrefix + " must be followed by pairs of hexadecimal digits")
		}
		text = string(xid)
	}
	return text, mstore.CheckName(text)
}

// xidValue is empty until it is set.
type xidValue string

func (v *xidValue) Type() string   { return "XID" }
func (v *xidValue) String() string { return formatXID(string(*v)) }

func (v *xidValue) Set(text string) error {
	if *v != "" {
		// Taking the last would leave the other undecided without a word.
		return errors.New("decide one batch at a time")
	}
	xid, err := parseXID(text)
	*v = xidValue(xid)
	return err
}
