// This example has Gemini make a refund that needs approval. The model is
// scripted unless GEMINI_API_KEY is set.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"time"

	"google.golang.org/genai"

	"github.com/connect-agent/connect-agent/contrib/agentgemini"
	"github.com/connect-agent/connect-agent/contrib/examples/shop"
	"github.com/connect-agent/connect-agent/contrib/internal/scripted"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

const (
	prompt   = "Refund $649 of order 1042 for its broken laptop."
	maxTurns = 10
)

func main() {
	scripted.UnlessSet("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL") // Leave this out of your copy.
	if err := shop.Run(context.Background(), converse); err != nil {
		log.Fatal(err)
	}
}

func converse(ctx context.Context, rt *agent.Runtime) error {
	config := agentgemini.Config{Caller: rt.As(shop.Alice), RunID: rand.Text()}
	tools, err := agentgemini.Tools(ctx, config)
	if err != nil {
		return err
	}
	client, err := genai.NewClient(ctx, &genai.ClientConfig{Backend: genai.BackendGeminiAPI})
	if err != nil {
		return err
	}
	history := genai.Text(prompt)
	fmt.Println("user:", prompt)
	for range maxTurns {
		reply, err := client.Models.GenerateContent(ctx, "gemini-3.8-flash", history, &genai.GenerateContentConfig{Tools: tools})
		if err != nil {
			return err
		}
		turn, err := agentgemini.Run(ctx, config, len(history), reply)
		if err != nil {
			return err
		}
		if len(turn.Calls) == 0 {
			fmt.Println("model:", reply.Text())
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
		history = append(append(history, reply.Candidates[0].Content), turn.Messages...)
	}
	return errors.New("the model took too many turns")
}
