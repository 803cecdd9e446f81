package main

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// scripted stands in for a model. It knows a few words, calls tools in one batch,
// and puts their results into sentences.
type scripted struct{}

func (scripted) Generate(_ context.Context, input []*schema.Message, _ ...model.Option) (*schema.Message, error) {
	if last := input[len(input)-1]; last.Role == schema.User {
		return plan(last.Content), nil
	}
	var sentences []string
	for _, m := range slices.Backward(input) {
		if m.Role != schema.Tool {
			break
		}
		sentence, err := tell(m)
		if err != nil {
			return nil, err
		}
		sentences = slices.Insert(sentences, 0, sentence)
	}
	return schema.AssistantMessage(strings.TrimSpace(strings.Join(sentences, " ")), nil), nil
}

func (s scripted) Stream(ctx context.Context, input []*schema.Message, options ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	whole, err := s.Generate(ctx, input, options...)
	if err != nil {
		return nil, err
	}
	var chunks []*schema.Message
	for word := range strings.SplitAfterSeq(whole.Content, " ") {
		chunks = append(chunks, schema.AssistantMessage(word, nil))
	}
	chunks[len(chunks)-1].ToolCalls = whole.ToolCalls
	return schema.StreamReaderWithConvert(schema.StreamReaderFromArray(chunks), func(chunk *schema.Message) (*schema.Message, error) {
		time.Sleep(15 * time.Millisecond)
		return chunk, nil
	}), nil
}

var invoiceID = regexp.MustCompile(`(?i)\bINV-\d+`)

func plan(request string) *schema.Message {
	call := func(name, arguments string) schema.ToolCall {
		return schema.ToolCall{Type: "function", Function: schema.FunctionCall{Name: name, Arguments: arguments}}
	}
	words, id := strings.ToLower(request), strings.ToUpper(invoiceID.FindString(request))
	named := fmt.Sprintf(`{"invoice_id":%q}`, id)
	switch {
	case strings.HasPrefix(words, "note:"):
		_, text, _ := strings.Cut(request, ":")
		arguments, _ := json.Marshal(map[string]string{"text": strings.TrimSpace(text)}) // Strings always encode.
		return schema.AssistantMessage("", []schema.ToolCall{call("page_write_notes", string(arguments))})
	case strings.Contains(words, "pay") && id != "":
		// The invoice is a bound field, so this is refused: only the page says which one is paid.
		return schema.AssistantMessage("I will try to name the invoice myself.", []schema.ToolCall{call("invoices_pay", named)})
	case strings.Contains(words, "pay"):
		return schema.AssistantMessage("I will pay the invoice that you have selected.",
			[]schema.ToolCall{call("page_get_selection", "{}"), call("invoices_pay", `{"memo":"Paid with the copilot"}`)})
	case strings.Contains(words, "highlight") && id != "":
		return schema.AssistantMessage("", []schema.ToolCall{call("invoices_get", named), call("page_highlight", named)})
	case id != "":
		return schema.AssistantMessage("", []schema.ToolCall{call("invoices_get", named)})
	}
	return schema.AssistantMessage("I am a scripted model, and know four things: to read an invoice by its number, "+
		"to highlight one, to pay the one that is selected, and to write down what follows “Note:”.", nil)
}

// tell puts the result of a tool into a sentence.
func tell(m *schema.Message) (string, error) {
	var result struct {
		Status, Code, Message string
		Output                struct {
			Invoice struct {
				ID, Vendor, Summary, Due string
				Paid                     bool
				Cents                    int `json:"amount_cents"`
			}
		}
	}
	if err := json.Unmarshal([]byte(m.Content), &result); err != nil {
		return "", err
	}
	v := result.Output.Invoice
	amount := dollars.Sprintf("$%.2f", float64(v.Cents)/100)
	switch {
	case result.Status == "outcome-unknown":
		return "I cannot tell whether that happened, so I will not try it again.", nil
	case result.Code == "INPUT_INVALID" && m.ToolName == "invoices_pay":
		return "That did not work. Only the page can say which invoice is paid: select it, and ask me to pay the selected one.", nil
	case result.Status != "completed":
		return "That did not work. " + result.Message, nil
	case m.ToolName == "invoices_pay":
		return fmt.Sprintf("Finance approved it, and %s is paid: %s went to %s.", v.ID, amount, v.Vendor), nil
	case m.ToolName == "invoices_get" && v.Paid:
		return fmt.Sprintf("%s is from %s (%s). Its %s is paid.", v.ID, v.Vendor, v.Summary, amount), nil
	case m.ToolName == "invoices_get":
		return fmt.Sprintf("%s is from %s (%s). %s is due on %s.", v.ID, v.Vendor, v.Summary, amount, v.Due), nil
	case m.ToolName == "page_write_notes":
		return "It is in your notes.", nil
	case m.ToolName == "page_highlight":
		return "I have highlighted its row.", nil
	}
	return "", nil
}

var dollars = message.NewPrinter(language.English)
