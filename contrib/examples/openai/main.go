// This example has an OpenAI model make a refund that needs approval. The model is
// scripted unless OPENAI_API_KEY is set.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/option"
	"github.com/openai/openai-go/v4/responses"

	"github.com/connect-agent/connect-agent/contrib/agentopenai"
	"github.com/connect-agent/connect-agent/contrib/examples/shop"
	"github.com/connect-agent/connect-agent/contrib/internal/scripted"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

const (
	prompt   = "Refund $649 of order 1042 for its broken laptop."
	maxTurns = 10
)

func main() {
	scripted.UnlessSet("OPENAI_API_KEY", "OPENAI_BASE_URL") // Leave this out of your copy.
	if err := shop.Run(context.Background(), converse); err != nil {
		log.Fatal(err)
	}
}

func converse(ctx context.Context, rt *agent.Runtime) error {
	config := agentopenai.Config{Caller: rt.As(shop.Alice), RunID: rand.Text()}
	tools, err := agentopenai.Tools(ctx, config)
	if err != nil {
		return err
	}
	client := openai.NewClient(option.WithUnsafeAllowHTTP()) // For the scripted model. Leave the option out of your copy.
	request := responses.ResponseNewParams{Model: openai.ChatModelGPT6_2Sol, Tools: tools}
	request.Input.OfInputItemList = responses.ResponseInputParam{responses.ResponseInputItemParamOfMessage(prompt, "user")}
	fmt.Println("user:", prompt)
	for number := range maxTurns {
		reply, err := client.Responses.New(ctx, request)
		if err != nil {
			return err
		}
		turn, err := agentopenai.Run(ctx, config, number, reply)
		if err != nil {
			return err
		}
		if len(turn.Calls) == 0 {
			fmt.Println("model:", reply.OutputText())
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
		request.PreviousResponseID, request.Input.OfInputItemList = openai.String(reply.ID), turn.Messages
	}
	return errors.New("the model took too many turns")
}
