package scripted

import (
	"fmt"
	"os"
)

// UnlessSet gives an example a model that asks for one refund, if the variable with
// the provider's key is empty. It points the SDK there through its own variables.
func UnlessSet(keyVariable, urlVariable string) {
	if os.Getenv(keyVariable) != "" {
		return
	}
	fmt.Printf("The model is scripted. Set %s to use a real one.\n", keyVariable)
	server := Serve(func(r Request) Reply {
		if len(r.Results) > 0 {
			return Reply{Text: "The shop answered " + r.Results[0].Text}
		}
		return Reply{Calls: []Call{{ID: "call_1", Name: "orders_refund", Arguments: `{"order_id":"1042","amount_cents":64900}`}}}
	})
	_, _ = os.Setenv(keyVariable, "scripted"), os.Setenv(urlVariable, server.URL) // The names are valid.
}
