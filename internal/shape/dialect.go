package shape

// Dialect names the JSON Schema that one provider accepts. The empty dialect is [MCP].
type Dialect string

// The dialects.
const (
	MCP             Dialect = "mcp"
	OpenAI          Dialect = "openai"
	OpenAIStrict    Dialect = "openai-strict"
	Anthropic       Dialect = "anthropic"
	AnthropicStrict Dialect = "anthropic-strict"
	Gemini          Dialect = "gemini"
)

var dialects = [...]Dialect{MCP, OpenAI, OpenAIStrict, Anthropic, AnthropicStrict, Gemini}

// DialectCount is the length of [Dialects].
const DialectCount = len(dialects)

// Dialects lists every dialect.
func Dialects() []Dialect {
	list := dialects
	return list[:]
}

// Closed reports whether the dialect cannot describe an object with unknown
// keys. A map is then a list of {key, value} entries, and a Struct, Value,
// ListValue, Any or collapsed part is a string that holds JSON.
func (d Dialect) Closed() bool {
	return d == OpenAIStrict || d == AnthropicStrict || d == Gemini
}

// WholeKey is the one property of a request that is too wide for a closed
// dialect to describe. Its value is a string that holds the request's JSON.
const WholeKey = "_json"
