package integration

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v4"
	openaioption "github.com/openai/openai-go/v4/option"
	"github.com/openai/openai-go/v4/responses"
	"google.golang.org/genai"

	"github.com/connect-agent/connect-agent/contrib/agentanthropic"
	"github.com/connect-agent/connect-agent/contrib/agentgemini"
	"github.com/connect-agent/connect-agent/contrib/agentopenai"
	"github.com/connect-agent/connect-agent/contrib/internal/scripted"
	"github.com/connect-agent/connect-agent/contrib/internal/toolloop"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

// sdk is an application's loop on one API, with the SDK's types taken out.
type sdk interface {
	// list fetches the tools for the next requests.
	list(ctx context.Context, config toolloop.Config) error
	// ask sends the last turn's messages, and keeps the reply.
	ask(ctx context.Context) error
	run(ctx context.Context, config toolloop.Config, number int) (turn, error)
}

type turn interface {
	Paused() bool
	Resume(context.Context, time.Duration)
}

type adapter[Tool, Reply, Message any] struct {
	listTools func(context.Context, toolloop.Config) ([]Tool, error)
	runCalls  func(context.Context, toolloop.Config, int, *Reply) (*toolloop.Turn[Message], error)
	send      func(ctx context.Context, tools []Tool, last *Reply, results []Message) (*Reply, error)

	tools []Tool
	reply *Reply
	turn  toolloop.Turn[Message]
}

func (a *adapter[T, R, M]) list(ctx context.Context, config toolloop.Config) (err error) {
	a.tools, err = a.listTools(ctx, config)
	return err
}

func (a *adapter[T, R, M]) ask(ctx context.Context) (err error) {
	a.reply, err = a.send(ctx, a.tools, a.reply, a.turn.Messages)
	a.turn.Messages = nil
	return err
}

func (a *adapter[T, R, M]) run(ctx context.Context, config toolloop.Config, number int) (turn, error) {
	turn, err := a.runCalls(ctx, config, number, a.reply)
	if err == nil {
		a.turn = *turn
	}
	return &a.turn, err
}

var providers = map[string]func(tb testing.TB, url string) sdk{
	"responses": func(_ testing.TB, url string) sdk {
		type item = responses.ResponseInputItemUnionParam
		client := openai.NewClient(openaioption.WithBaseURL(url), openaioption.WithAPIKey("scripted"), openaioption.WithUnsafeAllowHTTP())
		return &adapter[responses.ToolUnionParam, responses.Response, item]{
			listTools: agentopenai.Tools, runCalls: agentopenai.Run,
			send: func(ctx context.Context, tools []responses.ToolUnionParam, _ *responses.Response, results []item) (*responses.Response, error) {
				return client.Responses.New(ctx, responses.ResponseNewParams{Tools: tools, Input: responses.ResponseNewParamsInputUnion{OfInputItemList: results}})
			},
		}
	},
	"chat": func(_ testing.TB, url string) sdk {
		type message = openai.ChatCompletionMessageParamUnion
		client := openai.NewClient(openaioption.WithBaseURL(url), openaioption.WithAPIKey("scripted"), openaioption.WithUnsafeAllowHTTP())
		return &adapter[openai.ChatCompletionToolUnionParam, openai.ChatCompletion, message]{
			listTools: agentopenai.ChatTools, runCalls: agentopenai.RunChat,
			send: func(ctx context.Context, tools []openai.ChatCompletionToolUnionParam, last *openai.ChatCompletion, results []message) (*openai.ChatCompletion, error) {
				history := []message{openai.UserMessage("Go on.")}
				if len(results) > 0 {
					history = append(append(history, last.Choices[0].Message.ToParam()), results...)
				}
				return client.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{Tools: tools, Messages: history})
			},
		}
	},
	"anthropic": func(_ testing.TB, url string) sdk {
		client := anthropic.NewClient(anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey("scripted"))
		return &adapter[anthropic.ToolUnionParam, anthropic.Message, anthropic.MessageParam]{
			listTools: agentanthropic.Tools, runCalls: agentanthropic.Run,
			send: func(ctx context.Context, tools []anthropic.ToolUnionParam, last *anthropic.Message, results []anthropic.MessageParam) (*anthropic.Message, error) {
				history := []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Go on."))}
				if len(results) > 0 {
					history = append(append(history, last.ToParam()), results...)
				}
				return client.Messages.New(ctx, anthropic.MessageNewParams{Model: "scripted", MaxTokens: 1024, Tools: tools, Messages: history})
			},
		}
	},
	"gemini": func(tb testing.TB, url string) sdk {
		client, err := genai.NewClient(tb.Context(), &genai.ClientConfig{
			Backend: genai.BackendGeminiAPI, APIKey: "scripted", HTTPOptions: genai.HTTPOptions{BaseURL: url},
		})
		must(tb, err)
		return &adapter[*genai.Tool, genai.GenerateContentResponse, *genai.Content]{
			listTools: agentgemini.Tools, runCalls: agentgemini.Run,
			send: func(ctx context.Context, tools []*genai.Tool, last *genai.GenerateContentResponse, results []*genai.Content) (*genai.GenerateContentResponse, error) {
				history := genai.Text("Go on.")
				if len(results) > 0 {
					history = append(append(history, last.Candidates[0].Content), results...)
				}
				return client.Models.GenerateContent(ctx, "scripted", history, &genai.GenerateContentConfig{Tools: tools})
			},
		}
	},
}

// chat is a conversation in which the test is the model.
type chat struct {
	tb     testing.TB
	sdk    sdk
	config toolloop.Config
	number int
	// replies and requests have room for one, so that a request never waits for the test.
	replies  chan scripted.Reply
	requests chan scripted.Request
}

func newChat(tb testing.TB, provider string, config toolloop.Config) *chat {
	c := &chat{tb: tb, config: config, replies: make(chan scripted.Reply, 1), requests: make(chan scripted.Request, 1)}
	c.config.RunID = cmp.Or(config.RunID, rand.Text())
	server := scripted.Serve(func(r scripted.Request) scripted.Reply {
		c.requests <- r
		return <-c.replies
	})
	tb.Cleanup(server.Close)
	c.sdk = providers[provider](tb, server.URL)
	return c
}

// exchange returns what the model is sent before it gives the reply.
func (c *chat) exchange(reply scripted.Reply) scripted.Request {
	c.tb.Helper()
	c.replies <- reply
	must(c.tb, c.sdk.ask(c.tb.Context()))
	c.number++
	return <-c.requests
}

func (c *chat) tools() []scripted.Tool {
	c.tb.Helper()
	must(c.tb, c.sdk.list(c.tb.Context(), c.config))
	return c.exchange(scripted.Reply{Text: "Hello."}).Tools
}

func (c *chat) call(calls ...scripted.Call) turn {
	c.tb.Helper()
	c.exchange(scripted.Reply{Calls: calls})
	return c.run(c.tb.Context())
}

// run runs the last reply, or replays it.
func (c *chat) run(ctx context.Context) turn {
	c.tb.Helper()
	turn, err := c.sdk.run(ctx, c.config, c.number)
	must(c.tb, err)
	return turn
}

// results ends the turn, and returns what the model is told.
func (c *chat) results() (replies []invariants.Reply) {
	c.tb.Helper()
	for _, result := range c.exchange(scripted.Reply{Text: "Done."}).Results {
		replies = append(replies, invariants.Parse([]byte(result.Text)))
	}
	return replies
}

// loopClient has a new conversation for each call.
type loopClient struct {
	tb       testing.TB
	provider string
	caller   agent.Caller
}

func (l loopClient) Tools(context.Context) (names []string, _ error) {
	for _, tool := range newChat(l.tb, l.provider, toolloop.Config{Caller: l.caller}).tools() {
		names = append(names, tool.Name)
	}
	return names, nil
}

func (l loopClient) Call(_ context.Context, tool, arguments string) invariants.Reply {
	c := newChat(l.tb, l.provider, toolloop.Config{Caller: l.caller})
	c.call(scripted.Call{ID: "call_1", Name: tool, Arguments: arguments})
	return c.results()[0]
}

func (l loopClient) Resume(ctx context.Context, approvalID string) invariants.Reply {
	return l.Call(ctx, agenttool.ResumeTool, `{"approval_id":"`+approvalID+`"}`)
}

// serveGateway returns the base URL of the bank's gateway for one surface.
func serveGateway(tb testing.TB, bank *fixture.Bank, surface agent.Surface) string {
	handler, err := agentgateway.NewHandler(bank.Runtime, agentgateway.Config{Surface: surface, Authenticate: fixture.Authenticate})
	must(tb, err)
	return listen(tb, handler)
}

func dial(tb testing.TB, url string, actor agent.Actor) agent.Caller {
	caller, err := agentgateway.NewClient(url, agentgateway.ClientConfig{Credentials: agentgateway.Bearer(actor.ID)})
	must(tb, err)
	return caller
}

func listen(tb testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	tb.Cleanup(server.Close)
	return server.URL
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
