// This example has an OpenAI model make a refund that needs approval. The model is
// scripted unless OPENAI_API_KEY is set.
package main

import (
	"context"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/connect-agent/connect-agent/contrib/agentopenai"
	"github.com/connect-agent/connect-agent/contrib/examples/internal/demo"
)

func main() { demo.Main("OPENAI_API_KEY", loop) }

func loop(ctx context.Context, d *demo.Demo) (string, error) {
	options := []option.RequestOption{option.WithAPIKey(d.Key)}
	if d.BaseURL != "" {
		options = append(options, option.WithBaseURL(d.BaseURL))
	}
	client := openai.NewClient(options...)

	config := agentopenai.Config{Caller: d.Caller, RunID: d.RunID}
	tools, err := agentopenai.Tools(ctx, config)
	if err != nil {
		return "", err
	}
	request := responses.ResponseNewParams{Model: openai.ChatModelGPT6_2Sol, Tools: tools}
	request.Input.OfInputItemList = responses.ResponseInputParam{responses.ResponseInputItemParamOfMessage(demo.Prompt, "user")}
	for number := range demo.MaxTurns {
		reply, err := client.Responses.New(ctx, request)
		if err != nil {
			return "", err
		}
		turn, err := agentopenai.Run(ctx, config, number, reply)
		if err != nil || len(turn.Calls) == 0 {
			return reply.OutputText(), err
		}
		if turn.Paused() {
			d.Approve(ctx, turn.Calls)
			if turn.Resume(ctx, time.Minute); turn.Paused() {
				return "", demo.ErrPaused
			}
		}
		request.PreviousResponseID, request.Input.OfInputItemList = openai.String(reply.ID), turn.Messages
	}
	return "", demo.ErrTooLong
}
