// This example has Claude make a refund that needs approval. The model is
// scripted unless ANTHROPIC_API_KEY is set.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/connect-agent/connect-agent/contrib/agentanthropic"
	"github.com/connect-agent/connect-agent/contrib/examples/shop"
	"github.com/connect-agent/connect-agent/contrib/internal/scripted"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

const (
	prompt   = "Refund $649 of order 1042 for its broken laptop."
	maxTurns = 10
)

func main() {
	scripted.UnlessSet("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL") // Leave this out of your copy.
	if err := shop.Run(context.Background(), converse); err != nil {
		log.Fatal(err)
	}
}

func converse(ctx context.Context, rt *agent.Runtime) error {
	config := agentanthropic.Config{Caller: rt.As(shop.Alice), RunID: rand.Text()}
	tools, err := agentanthropic.Tools(ctx, config)
	if err != nil {
		return err
	}
	client := anthropic.NewClient()
	request := anthropic.MessageNewParams{Model: anthropic.ModelClaudeSonnet5_6, MaxTokens: 4096, Tools: tools}
	request.Messages = []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))}
	fmt.Println("user:", prompt)
	for range maxTurns {
		reply, err := client.Messages.New(ctx, request)
		if err != nil {
			return err
		}
		turn, err := agentanthropic.Run(ctx, config, len(request.Messages), reply)
		if err != nil {
			return err
		}
		if len(turn.Calls) == 0 {
			fmt.Println("model:", text(reply))
			return nil
		}
		if turn.Paused() {
			for _, call := range turn.Calls {
				shop.Approve(ctx, rt, call.Result)
			}
			if turn.Resume(ctx, time.Minute); turn.Paused() {
				return errors.New("a call is still pending")
			}
		}
		request.Messages = append(append(request.Messages, reply.ToParam()), turn.Messages...)
	}
	return errors.New("the model took too many turns")
}

func text(message *anthropic.Message) (all string) {
	for _, block := range message.Content {
		all += block.Text
	}
	return all
}
