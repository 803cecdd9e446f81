package codec_test

import (
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/testpb/kinds"
)

func TestMapsAreWrittenInTheOrderOfTheirKeys(t *testing.T) {
	for _, want := range []string{
		`"labels":{"":"a","A":"b","a":"c","ab":"d","é":"e"}`,
		`"by_int32":{"-2147483648":1,"-1":1,"0":1,"2":1,"10":1}`,
		`"by_sint64":{"-300":"","-1":"","0":"","1":"","200":""}`,
		`"by_fixed32":{"0":"1","9":"1","256":"1","4294967295":"1"}`,
		`"by_bool":{"false":true,"true":false}`,
	} {
		msg := fromJSON(t, &kinds.Proto3{}, "{"+want+"}")
		for range 20 {
			if got := must(codec.Encode(nil, msg, shapeOf(msg), 0)); !strings.Contains(string(got), want) {
				t.Fatalf("want %s in %s", want, got)
			}
		}
	}
}
