// This example has Claude make a refund that needs approval. The model is
// scripted unless ANTHROPIC_API_KEY is set.
package main

import (
	"context"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/connect-agent/connect-agent/contrib/agentanthropic"
	"github.com/connect-agent/connect-agent/contrib/examples/internal/demo"
)

func main() { demo.Main("ANTHROPIC_API_KEY", loop) }

func loop(ctx context.Context, d *demo.Demo) (string, error) {
	options := []option.RequestOption{option.WithAPIKey(d.Key)}
	if d.BaseURL != "" {
		options = append(options, option.WithBaseURL(d.BaseURL))
	}
	client := anthropic.NewClient(options...)

	config := agentanthropic.Config{Caller: d.Caller, RunID: d.RunID}
	tools, err := agentanthropic.Tools(ctx, config)
	if err != nil {
		return "", err
	}
	request := anthropic.MessageNewParams{Model: anthropic.ModelClaudeSonnet5_6, MaxTokens: 4096, Tools: tools}
	request.Messages = []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(demo.Prompt))}
	for number := range demo.MaxTurns {
		reply, err := client.Messages.New(ctx, request)
		if err != nil {
			return "", err
		}
		turn, err := agentanthropic.Run(ctx, config, number, reply)
		if err != nil || len(turn.Calls) == 0 {
			return text(reply), err
		}
		if turn.Paused() {
			d.Approve(ctx, turn.Calls)
			if turn.Resume(ctx, time.Minute); turn.Paused() {
				return "", demo.ErrPaused
			}
		}
		request.Messages = append(append(request.Messages, reply.ToParam()), turn.Messages...)
	}
	return "", demo.ErrTooLong
}

func text(message *anthropic.Message) (all string) {
	for _, block := range message.Content {
		all += block.Text
	}
	return all
}
