package agenta2a

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strings"
	"unicode"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/connect-agent/connect-agent/contrib/internal/exact"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// maxContextBytes leaves room for a context id within an invocation id.
const maxContextBytes = 200

// request is what a message asks for: a skill with its arguments, or to resume an approval.
type request struct {
	Skill      string         `json:"skill"`
	Arguments  jsontext.Value `json:"arguments"`
	ApprovalID string         `json:"approval_id"`
	// refusal is set for arguments that did not arrive as they were written.
	refusal *agent.Error
}

func readMessage(message *a2a.Message) (r request, err error) {
	switch {
	case message == nil || message.ID == "":
		return r, a2a.NewError(a2a.ErrInvalidParams, "A message with a messageId is required.")
	case len(message.ContextID) > maxContextBytes || strings.ContainsFunc(message.ContextID, unicode.IsControl):
		return r, a2a.NewError(a2a.ErrInvalidParams, "A contextId must be at most 200 bytes of printable text.")
	case len(message.Parts) != 1 || message.Parts[0] == nil:
		return r, a2a.NewError(a2a.ErrInvalidParams, howToAsk)
	}
	var text []byte
	switch content := message.Parts[0].Content.(type) {
	case a2a.Text:
		text = []byte(content)
	case a2a.Data:
		// Every A2A SDK holds the numbers of a data part as doubles, the sender's too.
		if object, ok := content.Value.(map[string]any); ok && object["arguments"] != nil {
			object["arguments"], r.refusal = exact.Arguments(object["arguments"])
		}
		text, _ = json.Marshal(content.Value, json.Deterministic(true)) // It came from JSON.
	default:
		return r, a2a.NewError(a2a.ErrUnsupportedContentType, howToAsk)
	}
	if json.Unmarshal(text, &r, json.RejectUnknownMembers(true)) != nil {
		return r, a2a.NewError(a2a.ErrInvalidParams, howToAsk+` To resume a task, send {"approval_id": ID}.`)
	}
	return r, nil
}
