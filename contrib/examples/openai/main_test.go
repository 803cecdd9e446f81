package main

import "os"

func Example() {
	os.Unsetenv("OPENAI_API_KEY")
	main()
	// Output:
	// The model is scripted. Set OPENAI_API_KEY to use a real one.
	// user: Refund $649 to account a2 for its broken laptop.
	// manager: approves ["Transfer above $500"]
	// bank: sends 64900 cents to "a2"
	// model: The bank answered {"status":"completed","output":{"account_id":"a2","balance_cents":"64900","memo":""}}
}
