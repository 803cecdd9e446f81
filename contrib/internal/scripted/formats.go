package scripted

import (
	"encoding/json"
	"errors"
)

type openAIFunction struct {
	Name       string
	Parameters json.RawMessage
	Strict     *bool
}

func readResponses(body *json.Decoder) (r Request, err error) {
	var request struct {
		Tools []openAIFunction
		Input []struct {
			Type, Output string
			CallID       string `json:"call_id"`
		}
	}
	err = body.Decode(&request)
	for _, t := range request.Tools {
		r.Tools = append(r.Tools, Tool{t.Name, t.Parameters, t.Strict})
	}
	for _, item := range request.Input {
		if item.Type == "function_call_output" {
			r.Results = append(r.Results, Result{ID: item.CallID, Text: item.Output})
		}
	}
	return r, err
}

func writeResponses(r Reply) object {
	status := ending(r, "completed", "completed", "incomplete")
	output := []object{{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": r.Text}}}}
	for _, c := range r.Calls {
		output = append(output, object{"type": "function_call", "call_id": c.ID, "name": c.Name, "arguments": c.Arguments, "status": status})
	}
	return object{"id": "reply", "status": status, "output": output}
}

func readChat(body *json.Decoder) (r Request, err error) {
	var request struct {
		Tools    []struct{ Function openAIFunction }
		Messages []struct {
			Role, Content string
			CallID        string `json:"tool_call_id"`
		}
	}
	err = body.Decode(&request)
	for _, t := range request.Tools {
		r.Tools = append(r.Tools, Tool{t.Function.Name, t.Function.Parameters, t.Function.Strict})
	}
	for _, m := range request.Messages {
		if r.Results = append(r.Results, Result{ID: m.CallID, Text: m.Content}); m.Role != "tool" {
			r.Results = nil
		}
	}
	return r, err
}

func writeChat(r Reply) object {
	var calls []object
	for _, c := range r.Calls {
		calls = append(calls, object{"type": "function", "id": c.ID, "function": object{"name": c.Name, "arguments": c.Arguments}})
	}
	return object{"id": "reply", "choices": []object{{
		"finish_reason": ending(r, "stop", "tool_calls", "length"),
		"message":       object{"role": "assistant", "content": r.Text, "tool_calls": calls},
	}}}
}

func readAnthropic(body *json.Decoder) (r Request, err error) {
	var request struct {
		Tools []struct {
			Name   string
			Schema json.RawMessage `json:"input_schema"`
			Strict *bool
		}
		Messages []struct {
			Content []struct {
				Type    string
				ID      string `json:"tool_use_id"`
				IsError bool   `json:"is_error"`
				Content [1]struct{ Text string }
			}
		}
	}
	if err := body.Decode(&request); err != nil || len(request.Messages) == 0 {
		return r, errors.Join(errors.New("messages are required"), err)
	}
	for _, t := range request.Tools {
		r.Tools = append(r.Tools, Tool(t))
	}
	for _, block := range request.Messages[len(request.Messages)-1].Content {
		if block.Type == "tool_result" {
			r.Results = append(r.Results, Result{block.ID, block.Content[0].Text, block.IsError})
		}
	}
	return r, nil
}

func writeAnthropic(r Reply) object {
	content := []object{{"type": "text", "text": r.Text}}
	for _, c := range r.Calls {
		content = append(content, object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": json.RawMessage(c.Arguments)})
	}
	return object{"id": "reply", "type": "message", "role": "assistant", "content": content, "stop_reason": ending(r, "end_turn", "tool_use", "max_tokens")}
}

func readGemini(body *json.Decoder) (r Request, err error) {
	var request struct {
		Tools    []struct{ FunctionDeclarations []openAIFunction }
		Contents []struct {
			Parts []struct {
				FunctionResponse *struct {
					ID, Name string
					Response json.RawMessage
				}
			}
		}
	}
	if err := body.Decode(&request); err != nil || len(request.Contents) == 0 {
		return r, errors.Join(errors.New("contents are required"), err)
	}
	for _, tool := range request.Tools {
		for _, f := range tool.FunctionDeclarations {
			r.Tools = append(r.Tools, Tool{Name: f.Name, Schema: f.Parameters})
		}
	}
	for _, part := range request.Contents[len(request.Contents)-1].Parts {
		if f := part.FunctionResponse; f != nil && f.Name != "" {
			r.Results = append(r.Results, Result{ID: f.ID, Text: string(f.Response)})
		}
	}
	return r, nil
}

func writeGemini(r Reply) object {
	parts := []object{{"text": r.Text}}
	for _, c := range r.Calls {
		parts = append(parts, object{"functionCall": object{"id": c.ID, "name": c.Name, "args": json.RawMessage(c.Arguments)}})
	}
	return object{"responseId": "reply", "candidates": []object{{
		"finishReason": ending(r, "STOP", "STOP", "MAX_TOKENS"), "content": object{"role": "model", "parts": parts},
	}}}
}

func ending(r Reply, text, calls, cutOff string) string {
	switch {
	case r.CutOff:
		return cutOff
	case len(r.Calls) > 0:
		return calls
	}
	return text
}
