// Package crashtest has no code but its tests, which make effectful calls on
// replica processes while they kill them, cut their connections and crash their
// database. A ledger outside the replicas then says what really happened.
//
// The seed fixes the calls and the order of the faults, not their timing:
//
//	go test ./internal/crashtest -run TestCrashes -calls 10000 -seed 7
package crashtest
