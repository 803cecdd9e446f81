package drift

import (
	"cmp"
	"math/big"
	"strings"
)

// ruleJudges are for protovalidate's rules, by the last part of their keys.
var ruleJudges = func() map[string]judge {
	judges := map[string]judge{}
	add := func(j judge, names string) {
		for name := range strings.FieldsSeq(names) {
			judges[name] = j
		}
	}
	add(harmless, "example id message")
	add(ignore, "ignore")
	add(strict, "strict")
	add(bound, "gt gte lt lte")
	add(floor, "min_len min_bytes min_items min_pairs")
	add(ceiling, "max_len max_bytes max_items max_pairs within")
	add(allowList, "in")
	add(restrictions, "not_in expression cel_expression")
	add(restriction, `required const len len_bytes pattern prefix suffix contains not_contains
		finite unique defined_only lt_now gt_now well_known_regex email hostname address uri uri_ref
		uuid tuuid ulid host_and_port ip ipv4 ipv6 ip_prefix ipv4_prefix ipv6_prefix
		ip_with_prefixlen ipv4_with_prefixlen ipv6_with_prefixlen protobuf_fqn protobuf_dot_fqn`)
	return judges
}()

func isRule(key string) bool { return strings.HasPrefix(key, "rules.") }

// judgeType labels an edit to a message or a field.
func judgeType(e edit) Effect {
	if !isRule(e.key) {
		return typeJudges[e.key].of(e)
	}
	// A predefined rule, "rules.int32.[acme.even]", can only refuse. The sense of its value is unknown.
	if rule, rest, predefined := strings.Cut(e.key, "]"); predefined && !strings.HasPrefix(rest, ".cel.") {
		return narrowsIf(!e.was.hasBelow(rule + "]"))
	}
	return ruleJudges[e.key[strings.LastIndexByte(e.key, '.')+1:]].of(e)
}

// ignoreRanks orders the values of ignore by what they let pass. An absent one, 0, is
// above IGNORE_UNSPECIFIED: in a message's oneof rule it means IGNORE_IF_ZERO_VALUE.
var ignoreRanks = map[string]int{"IGNORE_UNSPECIFIED": -1, "IGNORE_IF_ZERO_VALUE": 1, "IGNORE_ALWAYS": 2}

func ignore(e edit) Effect {
	was, now := ignoreRanks[e.was.get(e.key)], ignoreRanks[e.now.get(e.key)]
	if e.key == "rules.ignore" && now == 1 && !e.was.hasBelow("rules.") {
		return Neutral // It applies to new rules alone.
	}
	return narrowsIf(now < was)
}

func strict(e edit) Effect {
	return narrowsIf(e.now.get(e.key) != "false" || !e.was.has(strings.TrimSuffix(e.key, "strict")+"well_known_regex"))
}

// bound compares one end of a range, whichever of its two rules states it.
func bound(e edit) Effect {
	cut := strings.LastIndexByte(e.key, '.') + 1
	was, wasPlain := rangeOf(e.was, e.key[:cut])
	now, nowPlain := rangeOf(e.now, e.key[:cut])
	if !wasPlain || !nowPlain {
		return Widening
	}
	side := e.key[cut : cut+2]
	x, had := was[side]
	y, has := now[side]
	if !had || !has {
		return narrowsIf(has)
	}
	order := y.at.Cmp(x.at)
	if side == "lt" {
		order = -order
	}
	if order = cmp.Or(order, y.strict-x.strict); order == 0 {
		return Neutral
	}
	return narrowsIf(order > 0)
}

type end struct {
	at *big.Rat
	// strict is 1 if the end itself is excluded.
	strict int
}

// rangeOf returns the ends of a range under "gt" and "lt". It is not plain if an
// end is no finite number, or if the ends are reversed, which selects the outside.
func rangeOf(f facts, prefix string) (ends map[string]end, plain bool) {
	ends = map[string]end{}
	for _, rule := range []string{"gt", "gte", "lt", "lte"} {
		if !f.has(prefix + rule) {
			continue
		}
		at := number(f.get(prefix + rule))
		if at == nil {
			return nil, false
		}
		ends[rule[:2]] = end{at, len("gte") - len(rule)}
	}
	if len(ends) == 2 && ends["gt"].at.Cmp(ends["lt"].at) > 0 {
		return nil, false
	}
	if integer := strings.HasSuffix(prefix, "32.") || strings.HasSuffix(prefix, "64."); integer {
		for side, step := range map[string]int64{"gt": 1, "lt": -1} {
			if e := ends[side]; e.strict == 1 {
				ends[side] = end{at: e.at.Add(e.at, big.NewRat(step, 1))}
			}
		}
	}
	return ends, true
}
