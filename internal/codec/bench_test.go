package codec_test

import (
	"errors"
	"fmt"
	"testing"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/kinds"
	"github.com/connect-agent/connect-agent/internal/validate"
)

func batch(lines, events int) *kinds.Batch {
	msg := &kinds.Batch{Id: "batch-2027-000123"}
	for i := range lines {
		msg.Lines = append(msg.Lines, &kinds.Batch_Line{
			Sku: fmt.Sprint("SKU-", 100000+i), Title: "A sturdy oak shelf with two brackets and a bag of screws",
			Quantity: int32(i%9 + 1), Price: float64(i) + 0.99, Gift: true, Tags: []string{"furniture", "oak"},
		})
	}
	for i := range int64(events) {
		msg.Events = append(msg.Events, &kinds.Batch_Event{
			Id: 1<<55 + i, Color: kinds.Color_COLOR_DARK_BLUE, Time: &timestamppb.Timestamp{Seconds: 1800000000 + i, Nanos: 5e6},
			Counts: map[string]int64{"views": 1000 * i, "clicks": i}, Subject: &kinds.Batch_Event_Device{Device: 1 << 60},
		})
	}
	return msg
}

// BenchmarkEcho times what a call does to its payload, whole and by step, beside protojson with protovalidate.
func BenchmarkEcho(b *testing.B) {
	m := shapeOf(&kinds.Batch{})
	validator, err := validate.New([]*shape.Message{m})
	if err != nil {
		b.Fatal(err)
	}
	for _, size := range []struct {
		name string
		msg  *kinds.Batch
	}{{"200B", batch(1, 0)}, {"4KB", batch(26, 0)}, {"256KB", batch(1650, 0)}, {"rich4KB", batch(0, 25)}} {
		data, err := codec.Encode(nil, size.msg, m, 0)
		if err != nil {
			b.Fatal(err)
		}
		run := func(name string, step func() error) {
			b.Run(size.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				b.SetBytes(int64(len(data)))
				for b.Loop() {
					if err := step(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		run("peer", func() error {
			msg := &kinds.Batch{}
			return errors.Join(protojson.Unmarshal(data, msg), protovalidate.Validate(msg), protovalidate.Validate(msg), errOf(protojson.Marshal(msg)))
		})
		run("ours", func() error {
			msg, err := codec.Decode(data, m, shape.MCP, codec.Limits{})
			return errors.Join(err, validator.Input(msg, m, codec.Limits{}), validator.Output(msg, m), errOf(codec.Encode(nil, msg, m, 1<<20)))
		})
		run("decode", func() error { return errOf(codec.Decode(data, m, shape.MCP, codec.Limits{})) })
		run("validate", func() error { return validator.Input(size.msg, m, codec.Limits{}) })
		run("encode", func() error { return errOf(codec.Encode(nil, size.msg, m, 1<<20)) })
		run("admit", func() error { return errOf(codec.Admit(size.msg, m, codec.Limits{})) })
		run("hash", func() error { codec.Hash(size.msg, m); return nil })
	}
}

func errOf[T any](_ T, err error) error { return err }
