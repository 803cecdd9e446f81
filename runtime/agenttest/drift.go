package agenttest

import (
	"os"

	"github.com/connect-agent/connect-agent/internal/drift"
)

// CheckPolicies is the drift gate for Go policies, which agentctl check cannot
// see. It fails the test if their names, revisions, hooks or capabilities differ
// from those in the file, and labels each change. With AGENTTEST_UPDATE=1 in the
// environment it writes the file instead. The file is not agentctl's snapshot:
// each refuses to read or replace the other's.
func (k *Kit) CheckPolicies(path string) {
	k.tb.Helper()
	const accept = "run this test with AGENTTEST_UPDATE=1, and commit the file"
	now := drift.OfPolicies(k.Runtime.Capabilities())
	if os.Getenv("AGENTTEST_UPDATE") == "1" {
		k.must(now.Write(path))
		return
	}
	was, err := drift.Read(path, drift.Policies)
	if os.IsNotExist(err) {
		k.tb.Fatalf("agenttest: %s does not exist; %s", path, accept)
	}
	k.must(err)
	if changes := drift.Compare(was, now); len(changes) > 0 {
		k.tb.Errorf("agenttest: the policies differ from %s:\n%sIf that is meant, %s.", path, drift.Text(changes), accept)
	}
}
