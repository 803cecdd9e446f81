package agenthost

import "testing"

func FuzzChatRequest(f *testing.F) {
	f.Add([]byte(`{"threadId":"t","runId":"r","messages":[{"id":"m1","role":"user","content":"Hi"},{"id":"n","role":"user","content":"x"}]}`))
	f.Add([]byte(`{"threadId":"t","runId":"r","forwardedProps":{"wait":true},"resume":[{"interruptId":"i","status":"cancelled"}]}`))
	f.Add([]byte(`{"threadId":"t","runId":"r","messages":[{"id":"m2","role":"assistant","toolCalls":[{"id":"c","type":"function","function":{"name":"f"}}]}]}`))
	history := []Message{{ID: "m1", Role: RoleUser, Content: "Hi"}, {ID: "m2", Role: RoleAssistant, ToolCalls: []ToolCall{{ID: "c", Name: "f"}}}}
	f.Fuzz(func(t *testing.T, body []byte) {
		request, err := parseChat(body)
		if err != nil {
			return
		}
		m, err := newMessage("key", history, request.Messages)
		if err != nil || m == nil {
			return
		}
		if m.Role != RoleUser || m.ID == "m1" || m.ID == "m2" || m.Content == "" || len(m.ToolCalls) > 0 {
			t.Fatalf("took %+v", m)
		}
		if again, err := newMessage("key", append(history[:2:2], *m), request.Messages); again != nil || err != nil {
			t.Fatalf("a retry gave %+v, %v", again, err)
		}
	})
}
