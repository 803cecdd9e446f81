package callid

import "testing"

func TestIDsNeverChange(t *testing.T) {
	// printf '3:run0:6:call_1' | sha256sum
	if got := Of("run", "", "call_1"); got != "4b0bfbc5a5048021f561714c5322ec13" {
		t.Errorf("got %s", got)
	}
}
