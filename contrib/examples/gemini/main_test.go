package main

import "os"

func Example() {
	os.Unsetenv("GEMINI_API_KEY")
	main()
	// Output:
	// The model is scripted. Set GEMINI_API_KEY to use a real one.
	// user: Refund $649 of order 1042 for its broken laptop.
	// manager: approves ["Refund above $500"]
	// shop: refunds 64900 cents of order "1042"
	// model: The shop answered {"output":{"refunded_cents":"64900"},"status":"completed"}
}
