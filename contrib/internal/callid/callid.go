// Package callid derives invocation ids from the names that a surface has for a call.
package callid

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// Of returns the same id for the same parts, whatever their length and bytes.
// Journals hold its results: a change would make replays run again.
func Of(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
