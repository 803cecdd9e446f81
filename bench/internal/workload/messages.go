// Package workload is the API that the benchmarks serve, and the messages that they send it.
package workload

import (
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/connect-agent/connect-agent/bench/internal/benchv1"
)

// The sizes of a message's JSON, in bytes.
const (
	Small  = 200
	Medium = 4 << 10
	Large  = 256 << 10
)

// JSON writes a message with the field names that a model is given.
var JSON = protojson.MarshalOptions{UseProtoNames: true}

const id, customer = "3f2b8c1e-7a44-4d0b-9c55-0e6a1d2f4b77", "Zoë Okafor"

// Order returns a valid order whose JSON takes about size bytes.
func Order(size int) *benchv1.Order {
	random := rand.New(rand.NewPCG(1, 2))
	titles := []string{"Walnut desk organiser with three drawers", `Monitor arm for screens up to 32"`, "Café press, double-walled, one litre"}
	order := &benchv1.Order{Id: id, Customer: customer}
	fill(order, &order.Items, size, func() *benchv1.Item {
		return &benchv1.Item{
			Sku: fmt.Sprintf("SKU-%08d", random.IntN(1e8)), Title: titles[random.IntN(len(titles))],
			Quantity: 1 + random.Int32N(20), Gift: true, // A zero value would be in our replies and not in the peers'.
		}
	})
	return order
}

// Ledger returns a valid ledger whose JSON takes about size bytes.
func Ledger(size int) *benchv1.Ledger {
	random := rand.New(rand.NewPCG(3, 4))
	ledger := &benchv1.Ledger{Id: id, Customer: customer}
	fill(ledger, &ledger.Entries, size, func() *benchv1.Entry {
		entry := &benchv1.Entry{
			Sequence: 1 + random.Int64N(1<<60), Kind: benchv1.Kind(1 + random.Int32N(2)),
			BookedAt:     timestamppb.New(time.UnixMilli(1.79e12 + random.Int64N(1e10))),
			Amounts:      map[string]int64{"net": random.Int64N(1e7), "tax": random.Int64N(1e6), "fee": random.Int64N(1e3)},
			Counterparty: &benchv1.Entry_Account{Account: random.Int64()},
		}
		if random.IntN(2) == 0 {
			entry.Counterparty = &benchv1.Entry_Iban{Iban: fmt.Sprintf("DE89%018d", random.Int64N(1e18))}
		}
		return entry
	})
	return ledger
}

// fill adds items to the parent's list until one more would take it past size.
func fill[Item proto.Message](parent proto.Message, list *[]Item, size int, next func() Item) {
	bytes := func(m proto.Message) int {
		data, _ := JSON.Marshal(m) // These messages always encode.
		return len(data) + 1
	}
	for room := size - bytes(parent); ; {
		item := next()
		if room -= bytes(item); room < 0 && len(*list) > 0 {
			return
		}
		*list = append(*list, item)
	}
}
