package main

import "os"

func Example() {
	os.Unsetenv("OPENAI_API_KEY")
	main()
	// Output:
	// The model is scripted. Set OPENAI_API_KEY to use a real one.
	// user: Refund $649 of order 1042 for its broken laptop.
	// manager: approves ["Refund above $500"]
	// shop: refunds 64900 cents of order "1042"
	// model: The shop answered {"status":"completed","output":{"refunded_cents":"64900"}}
}
